# Plain Newton steps for a problem so small that the interpreter would cost more than the sums.

def newton(Matrix x, Targets targets, penalty, theta, isize max_steps, Workers workers):
    """Improves `theta` in place, for one binary classifier or a softmax, in float64.

    Returns the steps taken, the objective, and the gap if the duality bound proves the optimum.
    Otherwise the gap is None, and the general solver takes over.
    """
    cdef isize columns = targets.columns, steps = 0
    cdef double value, trial_value, slope = 0, new_slope, bound, length = 1
    cdef isize size = theta.nbytes
    cdef Cholesky factor
    slopes, trial, uphill = theta.copy(), theta.copy(), np.zeros(theta.shape)
    rows = empty((columns, x.n_rows))
    curvature, probabilities = (rows, None) if columns == 1 else (None, rows)
    weights = rows[0] if columns == 1 else targets.weights
    if weights is None:
        weights = np.ones(x.n_rows)
    value, gap = INFINITY, None
    while steps < max_steps:
        trial_value = gradient(x, targets, trial, slopes, workers, curvature, probabilities)[0]
        sums = penalise(trial, penalty, uphill, slopes, workers)
        trial_value, new_slope, bound = trial_value + sums[0], -sums[1], sums[2]
        if trial_value <= value * (1 + 1e-14):
            memcpy(address(theta), address(trial), size)
            # The step after the proof only adds digits.
            if gap is not None:
                break
            far = steps and value - trial_value > 0.02 * trial_value and new_slope > slope
            length = min(max(length * slope / (slope - new_slope), 1), 2) if far else 1
            value = trial_value
            matrix = hessian(x, weights, probabilities, penalty, workers)[0]
            factor = Cholesky(matrix, 1e-14, workers, True)
            slope = -solve_hessian(factor, slopes, uphill)
            steps += 1
            if -slope < 1e-11 * value and bound < 1e-8 * value:
                gap = abs(slope) / 2
                # A step that moves no margin far cannot overshoot, and needs no check.
                reach = largest(uphill.ravel(), workers) * len(theta)
                if x.largest and reach * max(x.largest, 1) < 0.3:
                    move(theta, uphill, -1, theta, workers)
                    break
            elif not -slope > 1e-20 * value:
                break
        elif length < 0.1 or not steps or gap is not None:
            break
        else:
            length /= 3
        move(theta, uphill, -length, trial, workers)
    return steps, value, gap
