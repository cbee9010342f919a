# Symmetric float64 matrices, of which only the upper triangle need be valid.

cpdef mirrored(upper):
    """Fills in the lower triangle of a contiguous matrix, and returns it."""
    cdef double* a = <double*>address(upper)
    cdef isize side = len(upper), top, i, j
    for top in range(0, side, 32):
        for j in range(side):
            for i in range(max(top, j + 1), min(top + 32, side)):
                a[i * side + j] = a[j * side + i]
    return upper


cpdef restricted(upper, unknowns):
    """The whole matrix on some int64 rows and the same columns, in their order."""
    cdef isize side = len(upper), count = len(unknowns), i, j
    result = empty((count, count))
    cdef const double* a = <double*>address(upper)
    cdef const int64_t* at = <int64_t*>address(unknowns)
    cdef double* out = <double*>address(result)
    for i in range(count):
        for j in range(i, count):
            out[i * count + j] = a[min(at[i], at[j]) * side + max(at[i], at[j])]
    return mirrored(result)


cpdef invert(upper, free, Workers workers):
    """The inverse on the int64 `free` unknowns, and zero elsewhere."""
    cdef isize side = len(upper), count = len(free), i, j
    inverse, block = zeros((side, side)), zeros((count, count))
    cdef const int64_t* at = <int64_t*>address(free)
    cdef double* solved = <double*>address(block)
    cdef double* out = <double*>address(inverse)
    for i in range(count):
        solved[i * count + i] = 1
    if count:
        Cholesky(restricted(upper, free), 1e-15, workers).solve(block)
    for i in range(count):
        for j in range(count):
            out[at[i] * side + at[j]] = (solved[i * count + j] + solved[j * count + i]) / 2
    return inverse
