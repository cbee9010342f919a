# The columns of a sparse matrix: merging, selecting, transposing and centring them.

def merge_columns(const floating[::1] values, const int32_t[::1] indices,
                  const int64_t[::1] pointers, const int32_t[::1] places, const double[::1] weights,
                  isize kept, isize first, isize stop, isize at, floating[::1] new_values,
                  int32_t[::1] new_indices, int64_t[::1] new_pointers):
    """Writes the rows from `first` to `stop` anew from entry `at`, with column j as `places[j]`.

    Entries whose place is -1 leave. Row i gets their weighted norm, last, in column `kept + i`.
    """
    cdef isize i, e, merged
    cdef int64_t[::1] leaving = empty(np.diff(pointers).max() + 1, np.int64)
    cdef int32_t place
    cdef double total
    with nogil:
        for i in range(first, stop):
            # Both lists are written and one moves on, as a branch here could not be predicted.
            merged, total = 0, 0
            for e in range(pointers[i], pointers[i + 1]):
                place = places[indices[e]]
                new_indices[at], new_values[at], leaving[merged] = place, values[e], e
                at += place >= 0
                merged += place < 0
            for e in range(merged):
                total += weights[indices[leaving[e]]] * values[leaving[e]] * values[leaving[e]]
            new_indices[at], new_values[at] = <int32_t>(kept + i), <floating>sqrt(total)
            at += 1
            new_pointers[i + 1] = at


def select_columns(const floating[::1] values, const int32_t[::1] indices,
                   const int64_t[::1] pointers, const int64_t[::1] rows, const int32_t[::1] places,
                   isize capacity):
    """New values, indices and pointers of some `rows`, with column j as `places[j]`, unless -1."""
    cdef isize i, e, at = 0
    arrays = (empty(capacity + 1, FLOAT32 if floating is float else FLOAT64),
              empty(capacity + 1, np.int32), zeros(rows.shape[0] + 1, np.int64))
    cdef floating[::1] new_values = arrays[0]
    cdef int32_t[::1] new_indices = arrays[1]
    cdef int64_t[::1] new_pointers = arrays[2]
    cdef int32_t place
    with nogil:
        for i in range(rows.shape[0]):
            for e in range(pointers[rows[i]], pointers[rows[i] + 1]):
                place = places[indices[e]]
                new_indices[at], new_values[at] = place, values[e]
                at += place >= 0
            new_pointers[i + 1] = at
    return arrays[0][:at], arrays[1][:at], arrays[2]


def transpose(const floating[::1] values, const int32_t[::1] indices, const int64_t[::1] pointers,
              isize n_columns):
    """The values, indices and pointers of a sparse matrix's transpose."""
    cdef isize row, e, at
    ends = zeros(n_columns + 2, np.int64)
    count_values(indices.base, n_columns).cumsum(out=ends[2:])
    arrays = np.empty_like(values.base), np.empty_like(indices.base), ends[:n_columns + 1]
    cdef floating[::1] new_values = arrays[0]
    cdef int32_t[::1] new_indices = arrays[1]
    # Each column's cursor ends where the next column begins.
    cdef int64_t[::1] cursors = ends[1:]
    with nogil:
        for row in range(pointers.shape[0] - 1):
            for e in range(pointers[row], pointers[row + 1]):
                at = cursors[indices[e]]
                new_values[at], new_indices[at], cursors[indices[e]] = values[e], row, at + 1
    return arrays


def far_columns(const floating[::1] values, const int32_t[::1] indices, const int64_t[::1] pointers,
                const int64_t[::1] rows, isize n_columns):
    """A centre for the columns that most of a few `rows` hold, with little spread; or None."""
    cdef isize row, e, j, n = rows.shape[0]
    table, center = zeros(3 * n_columns), None
    # For each column: its count, its least value and its greatest.
    cdef double* seen = <double*>address(table)
    cdef double count, low, high
    for row in range(n):
        for e in range(pointers[rows[row]], pointers[rows[row] + 1]):
            j = 3 * <isize>indices[e]
            seen[j + 1] = min(seen[j + 1], values[e]) if seen[j] else values[e]
            seen[j + 2] = max(seen[j + 2], values[e]) if seen[j] else values[e]
            seen[j] += 1
    for row in range(n):
        for e in range(pointers[rows[row]], pointers[rows[row] + 1]):
            j = indices[e]
            count, low, high = seen[3 * j], seen[3 * j + 1], seen[3 * j + 2]
            # Ones are a dummy that is usually set, and so is any single value among zeros.
            if low == 1 or count < (0.6 * n if high > low else n):
                continue
            if fabs(low) > 30 * (high - low):
                center = zeros(n_columns) if center is None else center
                center[j] = low
    return center
