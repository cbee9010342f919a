"""Where a solver stands, and the line search that moves it."""

import math

import numpy as np

from logitkit import _core
from logitkit._solvers.objective import Asks, Problem
from logitkit._storage import Array


class NotFinite(ArithmeticError):
    """The data has a NaN or an infinity, or overflows."""


class Position:
    """A point with its objective `value`, its gradient, and the penalty's `bound` on the gap."""

    def __init__(self, problem: Problem, theta: Array) -> None:
        self.problem, self.theta = problem, theta
        self.gradient, self._trial, self._trial_gradient = (np.empty(theta.shape) for _ in range(3))
        self.direction = np.zeros(theta.shape)
        self.value = self.bound = math.inf
        self.single = problem.design.single
        # Each step's gain; and the last one's length, and the slope where it ended.
        self.gains: list[float] = []
        self.length = self.end_slope = 0.0

    def evaluate(self, *, double: bool = False) -> Asks[None]:
        """Measure the point where it stands; with `double`, in float64 from now on."""
        self.direction[:] = 0
        self.value, slope, self.bound = yield from self._measure(self.theta, self.gradient, double)
        self.single = self.problem.design.single
        if not math.isfinite(self.value + slope):
            yield from self.widen_or_fail()

    def widen_or_fail(self) -> Asks[None]:
        if not self.single:
            raise NotFinite
        yield from self.evaluate(double=True)

    def _measure(
        self, theta: Array, gradient: Array, double: bool = False
    ) -> Asks[tuple[float, float, float]]:
        problem = self.problem
        loss = yield from problem.evaluate(theta, gradient, double=double)
        penalty, slope, bound = _core.penalise(
            theta, problem.penalty, self.direction, gradient, problem.design.workers
        )
        return loss + penalty, slope, bound

    def step(self, slope: float, length: float = 1.0) -> Asks[bool]:
        """Move along `direction`, trying `length` first. False if no length gains anything."""
        short, long = 0.0, math.inf
        for attempt in range(50):
            _core.move(self.theta, self.direction, length, self._trial, self.problem.design.workers)
            value, end_slope, bound = yield from self._measure(self._trial, self._trial_gradient)
            gain = self._gain(self.value - value, -length * slope, -length * end_slope)
            if gain >= -1e-4 * length * slope > 0 and math.isfinite(end_slope):
                # A saturated row is a wall that no model sees from afar. Stopping well short of
                # it would leave every later step just as blind.
                blind = end_slope < 0.9 * max(1 - length, 0.3) * slope
                if not blind or not 1.1 * length < long < math.inf:
                    break
                short = length
            else:
                long = length
            if short:
                length = (short + long) / 2
            else:
                # The minimum of a parabola, within bounds that widen if the step is absurdly long.
                excess = -gain - length * slope
                shrink = -length * slope / (2 * excess) if 0 < excess < math.inf else 0
                length *= min(max(shrink, 0.1 ** (1 + attempt // 4)), 0.5)
        else:
            return False
        self.theta, self._trial = self._trial, self.theta
        self.gradient, self._trial_gradient = self._trial_gradient, self.gradient
        self.value, self.bound, self.length, self.end_slope = value, bound, length, end_slope
        self.gains.append(gain)
        return True

    def _gain(self, measured: float, most: float, least: float) -> float:
        """By convexity a gain lies between what the slopes at the two ends give. Where rounding
        hides it, or puts it outside, their mean stands in."""
        noise = 1e-6 if self.single else 1e-13
        if abs(measured) <= self.value * (noise if least <= measured <= most else 1e-3):
            return (most + least) / 2
        return measured

    def reach(self) -> float:
        """Over the largest value in X, the most that `direction` can move a margin."""
        return float(abs(self.direction).sum(axis=0).max())
