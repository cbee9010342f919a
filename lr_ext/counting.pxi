# Counting and ranking small integers, without NumPy's temporary int64 arrays.

def count_values(values, isize limit):
    """How often each of 0 to `limit` - 1 occurs among contiguous int32 values."""
    result = zeros(limit, np.int64)
    cdef int64_t* counts = <int64_t*>address(result)
    cdef const int32_t* given = <const int32_t*>address(values)
    cdef isize i, n = len(values)
    with nogil:
        for i in range(n):
            counts[given[i]] += 1
    return result


ctypedef fused label:
    int64_t
    double


def rank_values(values):
    """The sorted distinct values of a contiguous int64 or float64 array, and each entry's int32
    rank. None if they are not whole numbers within a range narrow enough for a table."""
    if values.dtype == FLOAT64:
        return rank_whole(<double*>address(values), len(values))
    return rank_whole(<int64_t*>address(values), len(values))


cdef rank_whole(const label* given, isize n):
    cdef isize i
    cdef int64_t low = INT64_MAX, high = INT64_MIN
    for i in range(n):
        if label is double:
            if not (fabs(given[i]) < 2.0**53 and <int64_t>given[i] == given[i]):
                return None
        low, high = min(low, <int64_t>given[i]), max(high, <int64_t>given[i])
    if <uint64_t>high - <uint64_t>low >= 65536:
        return None
    table_array, result = zeros(high - low + 1, np.int32), empty(n, np.int32)
    cdef int32_t* table = <int32_t*>address(table_array)
    cdef int32_t* ranks = <int32_t*>address(result)
    for i in range(n):
        ranks[i] = <int32_t>(<int64_t>given[i] - low)
        table[ranks[i]] = 1
    distinct = []
    for i in range(high - low + 1):
        if table[i]:
            table[i] = len(distinct)
            distinct.append(low + i)
    if len(distinct) <= high - low:
        for i in range(n):
            ranks[i] = table[ranks[i]]
    return distinct, result


def has_repeats(const int32_t[::1] indices, const int64_t[::1] pointers, isize n_columns):
    """Whether a row of a sparse matrix holds a column twice. The indices need not be sorted."""
    cdef int64_t[::1] last_row = zeros(n_columns, np.int64)
    cdef isize row, e
    cdef bint found = False
    with nogil:
        for row in range(1, pointers.shape[0]):
            for e in range(pointers[row - 1], pointers[row]):
                found |= last_row[indices[e]] == row
                last_row[indices[e]] = row
    return found
