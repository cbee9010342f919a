"""Newton's method on a `Likelihood`, to the last digits and with some unknowns held.

Near the optimum, BFGS updates take the place of new Hessians.
"""

import math
from typing import NamedTuple

import numpy as np

from logitkit import _core
from logitkit._solvers.likelihood import Likelihood
from logitkit._storage import Array


class Point(NamedTuple):
    """`beta` and `value` include the last step, whose `gain` is predicted. `gradient` does not."""

    beta: Array
    value: float
    gradient: Array
    gain: float
    steps: int


def invert(matrix: Array, free: Array, workers: _core.Workers) -> Array:
    """The inverse on the `free` unknowns, and zero elsewhere."""
    inverse, block = np.zeros_like(matrix), np.eye(len(free))
    if len(free):
        _core.Cholesky(matrix.take(free, 0).take(free, 1), 1e-15, workers).solve(block)
        inverse[free[:, None], free] = (block + block.T) / 2
    return inverse


def _holding(inverse: Array, held: Array | None) -> Array:
    if held is None:
        return inverse
    column = inverse @ held
    return np.asarray(inverse - np.outer(column, column / max(held @ column, 1e-300)))


def minimise(
    model: Likelihood,
    beta: Array,
    enough: float,
    *,
    free: Array | None = None,
    held: Array | None = None,
    inverse: Array | None = None,
    max_steps: int = 300,
) -> Point:
    """Go on until a step would gain under `enough`. Only the `free` unknowns move, and
    `held @ beta` stays. `inverse` is that of a nearby Hessian, on the free unknowns."""
    free = model.free if free is None else free
    inverse = None if inverse is None else _holding(inverse, held)
    (value, gradient), age, least, idle = model.evaluate(beta), 0, math.inf, 0
    if not math.isfinite(value):
        return Point(beta, math.inf, gradient, math.inf, 0)
    for steps in range(max_steps + 1):
        if inverse is None:
            inverse, age = _holding(invert(model.hessian(), free, model.design.workers), held), 0
        direction = -inverse @ gradient
        gain = float(-gradient @ direction / 2)
        least, idle = (gain, 0) if gain < least / 2 else (least, idle + 1)
        # Rounding can keep the gain from falling further.
        if gain <= enough or (idle > 5 and gain < 1e-9):
            return Point(beta + direction, value - gain, gradient, max(gain, 0), steps)
        found = _search(model, beta, direction, value, gain) if steps < max_steps else None
        if found is None:
            break
        length, value, new_gradient = found
        step, change, age = length * direction, new_gradient - gradient, age + 1
        beta, gradient = beta + step, new_gradient
        if length < 1 or gain > 0.2 or age > 8 or step @ change <= 0:
            inverse = None
        else:
            inverse = _updated(inverse, step, change)
    return Point(beta, value, gradient, gain, steps)


def lowest(points: list[Point], enough: float) -> Point:
    """The first, unless another has converged to a lower minimum."""
    best = points[0]
    for point in points[1:]:
        if point.gain <= enough and point.value < best.value - 1e-5:
            best = point
    return best


def _search(
    model: Likelihood, beta: Array, direction: Array, value: float, gain: float
) -> tuple[float, float, Array] | None:
    """A length that lowers the value, with the new value and gradient."""
    length = 1.0
    for _ in range(60):
        new_value, gradient = model.evaluate(beta + length * direction)
        if new_value <= value - 0.1 * length * gain + 1e-13 * (abs(value) + model.loss):
            return length, new_value, gradient
        length /= 3
    return None


def _updated(inverse: Array, step: Array, change: Array) -> Array:
    curving, mapped = step @ change, inverse @ change
    half = np.outer(step / curving, step * (1 + change @ mapped / curving) / 2 - mapped)
    return np.asarray(inverse + half + half.T)
