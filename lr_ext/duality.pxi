# The elastic-net penalty, and the duality gap that goes with it. Vectors are contiguous float64.

# How far an unpenalised coefficient is taken to be from its optimum, at most.
cdef double FREE_REACH = 0.01


def duality_gap(theta, gradient, l1, l2, double loss, Targets targets, residuals):
    """The objective, its duality gap, and the worst relative breach of the optimality conditions.

    The dual point is the `residuals`, shrunk until it is feasible if there is no ridge penalty.
    """
    cdef const double* x = <double*>address(theta)
    cdef const double* g = <double*>address(gradient)
    cdef const double* lasso = <double*>address(l1)
    cdef const double* ridge = <double*>address(l2)
    cdef isize i, size = theta.size
    cdef double penalty = 0, gap = 0, aligned = 0, most = 1, breach = 0, own, excess
    for i in range(size):
        if not lasso[i]:
            gap += FREE_REACH * fabs(g[i])
            breach = max(breach, fabs(g[i]) / loss)
            continue
        own = fabs(x[i]) * (lasso[i] + ridge[i] * fabs(x[i]) / 2)
        excess = max(fabs(g[i]) - lasso[i], 0)
        penalty += own
        gap += own + g[i] * x[i]
        aligned -= g[i] * x[i]
        if ridge[i]:
            gap += excess * excess / (2 * ridge[i])
        elif excess:
            most = max(most, fabs(g[i]) / lasso[i])
        if x[i]:
            excess = fabs(g[i] + ridge[i] * x[i] + copysign(lasso[i], x[i]))
        if excess:
            breach = max(breach, excess / lasso[i])
    cdef double shrink = 1 - 1 / most
    if shrink:
        # Shrinking costs a Kullback-Leibler divergence, which has these two upper bounds.
        gap += shrink * (aligned + min(loss, shrink * chi_square(targets, residuals)))
    return loss + penalty, min(max(gap, 0), loss + penalty), breach


cdef double chi_square(Targets targets, residuals) except? -1:
    """The weighted sum of each row's odds against its own class."""
    cdef const double* r = <double*>address(residuals)
    cdef const double* weights = targets.link.row_weights
    cdef const int32_t* labels = targets.link.labels
    cdef isize i, n = residuals.shape[1], stride = n if targets.columns > 1 else 0
    cdef double weight, error, total = 0
    for i in range(n):
        weight, error = weights[i] if weights != NULL else 1, fabs(r[labels[i] * stride + i])
        total += weight * error / max(weight - error, 1e-300)
    return total


def pressures(slopes, inverse_l1, out):
    """Each feature's largest slope over its penalty, which is the strength that holds it at zero.

    `slopes` are features x columns. Returns the largest.
    """
    cdef const double* g = <double*>address(slopes)
    cdef const double* factors = <double*>address(inverse_l1)
    cdef double* result = <double*>address(out)
    cdef isize j, c, p = len(slopes), columns = slopes.shape[1]
    cdef double top
    if columns == 1:
        for j in range(p):
            result[j] = fabs(g[j]) * factors[j]
    for j in range(p if columns > 1 else 0):
        top = fabs(g[j * columns])
        for c in range(1, columns):
            top = max(top, fabs(g[j * columns + c]))
        result[j] = top * factors[j]
    return chosen.dual.largest(result, 0, 1, p)
