# The exact Hessian of one binary classifier or a softmax, and solving with it.

cpdef hessian(Matrix x, weights, probabilities, penalty, Workers workers,
              bint every_class=False):
    """The Hessian's upper triangle, and its unpenalised diagonal as features x columns.

    A binary classifier passes its curvature as the `weights`, and no probabilities. A softmax's
    unknowns are each class's difference from the last one, class by class, unless
    `every_class` keeps its own.
    """
    grams = gram(x, weights, workers, probabilities)
    if probabilities is not None:
        return laplacian(grams, len(probabilities), len(probabilities) - (not every_class), penalty)
    cdef isize j, side = x.n_columns + 1
    diagonal = empty((side - 1, 1))
    cdef double* h = <double*>address(grams)
    cdef double* squares = <double*>address(diagonal)
    cdef const double* strengths = <double*>address(penalty)
    for j in range(side):
        if j < side - 1:
            squares[j] = h[j * side + j]
        h[j * side + j] += strengths[j]
    return grams[0], diagonal


cdef laplacian(grams, isize classes, isize free, penalty):
    """Built from the pairs' Gram matrices, so that no entry comes from a cancellation."""
    cdef isize side = len(penalty), ld = free * side, a, b, i, j
    matrix, diagonal = zeros((ld, ld)), zeros((side, classes))
    cdef const double* cross = <double*>address(grams)
    cdef const double* strengths = <double*>address(penalty)
    cdef double* h = <double*>address(matrix)
    cdef double* squares = <double*>address(diagonal)
    cdef double value
    with nogil:
        for a in range(classes - 1):
            for b in range(a + 1, classes):
                for i in range(side):
                    squares[i * classes + a] += cross[i * side + i]
                    squares[i * classes + b] += cross[i * side + i]
                    for j in range(i, side):
                        value = cross[i * side + j] + (strengths[i] / classes if i == j else 0)
                        h[(a * side + i) * ld + a * side + j] += value
                        if b < free:
                            h[(b * side + i) * ld + b * side + j] += value
                            h[(a * side + i) * ld + b * side + j] = -value
                            h[(a * side + j) * ld + b * side + i] = -value
                cross += side * side
    return matrix, diagonal[:side - 1]


cpdef solve_hessian(Cholesky factor, gradient, out):
    """out = H⁻¹ gradient, centred across a softmax's classes. Returns gradient . out."""
    cdef isize j, c, side = len(out), columns = out.size // side, free = max(1, columns - 1)
    differences = empty(free * side)
    cdef double* solved = <double*>address(differences)
    cdef const double* given = <double*>address(gradient)
    cdef double* line = <double*>address(out)
    cdef double total = 0
    for j in range(side):
        for c in range(free):
            solved[c * side + j] = given[j * columns + c]
    factor.solve(differences)
    for j in range(side):
        for c in range(columns):
            line[c] = solved[c * side + j] if c < free else 0
            total += line[c] * given[j * columns + c]
        if columns > 1:
            centre_line(line, columns)
        line += columns
    return total
