# Plain steps for a problem so small that the interpreter would cost more than the sums.

def newton(Matrix x, Targets targets, penalty, theta, isize max_steps, Workers workers):
    """Improves `theta` in place, for one binary classifier or a softmax, in float64.

    Returns the steps taken, the objective, the gap, and whether the optimum is clearly finite and
    unique. Where it is not proven, the gap is None, and the general solver takes over.
    """
    cdef isize columns = targets.columns, steps = 0
    cdef double value, trial_value, slope = 0, new_slope, bound, reach = INFINITY, length = 1
    cdef isize size = theta.nbytes
    cdef Cholesky factor
    x = x.by_columns()
    slopes, trial, uphill = theta.copy(), theta.copy(), zeros(theta.shape)
    rows = empty((columns, x.n_rows))
    curvature, probabilities = (rows, None) if columns == 1 else (None, rows)
    weights = rows[0] if columns == 1 else targets.weights_or_ones()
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
            reach = INFINITY
            if -slope < 1e-11 * value and x.largest:
                reach = largest(uphill.ravel(), workers) * len(theta) * max(x.largest, 1)
            # Where the whole step hardly moves a margin, the curvature holds all along it.
            if -slope < 1e-11 * value and (bound < 1e-8 * value or reach < 1e-3):
                gap = abs(slope) / 2
                # A step that moves no margin far cannot overshoot, and needs no check.
                if reach < 0.3:
                    move(theta, uphill, -1, theta, workers)
                    break
            elif not -slope > 1e-20 * value:
                break
        elif length < 0.1 or not steps or gap is not None:
            break
        else:
            length /= 3
        move(theta, uphill, -length, trial, workers)
    # Under separation a step moves some margin by about one, and dependence leaves a weak pivot.
    return steps, value, gap, reach < 1e-3 and factor.least_share > 1e-4


def quasi_newton(Matrix x, Targets targets, penalty, theta, double relative, double absolute,
                 isize max_steps, build, Workers workers):
    """The same by L-BFGS, for sparse columns too many for a Hessian, all with a penalty.

    `build(curvature)` gives the arguments of `solve_diagonal`. The penalty's bound proves the gap.
    """
    cdef isize steps = 0, on_model = 0, attempt, size = theta.nbytes
    cdef double value = INFINITY, trial_value, slope = 0, end_slope, bound, length = 1, moved = 0
    cdef History history = History(theta.size, 5, True)
    trial, slopes, direction = theta.copy(), theta.copy(), zeros(theta.shape)
    solved, solved_before = theta.copy(), theta.copy()
    curvature = empty((targets.columns, x.n_rows))
    for attempt in range(max_steps):
        trial_value = gradient(x, targets, trial, slopes, workers, curvature)[0]
        sums = penalise(trial, penalty, direction, slopes, workers)
        trial_value, end_slope, bound = trial_value + sums[0], sums[1], sums[2]
        if not trial_value <= value:
            if not steps or length < 0.01:
                break
            length /= 3
        else:
            memcpy(address(theta), address(trial), size)
            moved, value = moved + value - trial_value, trial_value
            if not steps or (on_model >= 4 and moved > value):
                means, inverses = build(curvature)
                on_model, moved = 0, 0
            solved, solved_before = solved_before, solved
            solve_diagonal(slopes, means, inverses, solved, workers)
            slope = history.next_direction(slopes, solved, solved_before, length,
                                           length * (end_slope - slope) if on_model else 0,
                                           direction, workers)
            if steps and max(bound, -slope) <= min(relative * value, absolute):
                return steps, value, max(bound, -slope)
            steps, on_model, length = steps + 1, on_model + 1, 1
        move(theta, direction, length, trial, workers)
    return steps, value, None


def proximal_newton(Matrix x, Targets targets, l1, l2, theta, double tol, double most_breach,
                    double far_intercept, Workers workers):
    """The same with an L1 penalty. Here `theta` and the penalties are columns x (features + 1).

    Returns the steps taken, the objective, and the duality gap if it is under `tol` times that.
    The intercept is taken to be within `far_intercept` of its optimum.
    """
    cdef isize columns = targets.columns, steps = 0, attempt
    cdef double value = INFINITY, trial_value, gap, breach, free, length = 1
    cdef GramQuadratic model
    x = x.by_columns()
    trial, slopes, direction = theta.copy(), theta.copy(), theta.copy()
    rows, residuals = empty((columns, x.n_rows)), empty((columns, x.n_rows))
    curvature, probabilities = (rows, None) if columns == 1 else (None, rows)
    weights = rows[0] if columns == 1 else targets.weights_or_ones()
    live, no_penalty = np.arange(theta.size, dtype=np.intp), zeros(x.n_columns + 1)
    for attempt in range(25):
        loss = gradient(x, targets, trial.T, slopes.T, workers, curvature, probabilities,
                        residuals)[0]
        trial_value, gap, breach, free = duality_gap(trial, slopes, l1, l2, loss, targets,
                                                     residuals)
        if trial_value <= value * (1 + 1e-14):
            memcpy(address(theta), address(trial), theta.nbytes)
            value, length, gap = trial_value, 1, gap + far_intercept * free
            if gap <= tol * value and (breach <= most_breach or steps >= 15):
                return steps, value, gap
            matrix = hessian(x, weights, probabilities, no_penalty, workers, True)[0]
            model = GramQuadratic(matrix[None], live, 0)
            model.minimise(theta, slopes, l1, l2, direction, 1e-5, 20000, workers)
            steps += 1
        elif not steps:
            break
        else:
            length /= 3
        move(theta, direction, length, trial, workers)
    return steps, value, None
