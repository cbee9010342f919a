# Renumbering the columns of a sparse matrix, while those with one entry merge row by row.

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
