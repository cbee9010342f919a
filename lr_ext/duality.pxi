# The elastic-net penalty, and the duality gap that goes with it. Vectors are contiguous float64.

def duality_gap(theta, gradient, l1, l2, double loss, Targets targets, residuals):
    """The objective, its duality gap, the worst relative breach of the optimality conditions, and
    the sum of the unpenalised slopes' sizes, which the gap takes to be zero.

    The dual point is the `residuals`, shrunk until it is feasible if there is no ridge penalty.
    """
    cdef const double* x = <double*>address(theta)
    cdef const double* g = <double*>address(gradient)
    cdef const double* lasso = <double*>address(l1)
    cdef const double* ridge = <double*>address(l2)
    cdef isize i, size = theta.size
    cdef double penalty = 0, gap = 0, aligned = 0, most = 1, breach = 0, free = 0, own, excess
    for i in range(size):
        if not lasso[i]:
            free += fabs(g[i])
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
    return loss + penalty, min(max(gap, 0), loss + penalty), breach, free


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


def find_pressures(slopes, inverse_l1, const isize[::1] inside):
    """Overwrites the first of the lines of `slopes` with each feature's largest slope over its
    penalty, which is the strength that holds it at zero. Returns the highest not `inside`."""
    cdef isize p = slopes.shape[1], j, c
    cdef double* out = <double*>address(slopes)
    cdef const double* factors = <double*>address(inverse_l1)
    cdef double highest = 0
    for c in range(1, len(slopes)):
        for j in range(p):
            out[j] = max(fabs(out[j]), fabs(out[c * p + j]))
    for j in range(p):
        out[j] = fabs(out[j]) * factors[j]
    cdef isize first = 0, stop
    for j in range(inside.shape[0] + 1):
        stop = inside[j] if j < inside.shape[0] else p
        highest = max(highest, chosen.dual.largest(out + first, 0, 1, stop - first))
        first = stop + 1
    return highest


def extend_path(last, before, double share, bint stop_at_zero):
    """`last + share * (last - before)`. A line's last entry, the intercept, never stops."""
    result = empty(last.shape)
    cdef const double* now = <double*>address(last)
    cdef const double* then = <double*>address(before)
    cdef double* out = <double*>address(result)
    cdef isize i, side = last.shape[1]
    for i in range(<isize>last.size):
        out[i] = now[i] + share * (now[i] - then[i])
        if stop_at_zero and not out[i] * now[i] > 0 and i % side < side - 1:
            out[i] = 0
    return result
