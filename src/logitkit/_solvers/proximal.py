"""Proximal Newton steps on all of a design's columns, until the duality gap is small."""

import math
from collections.abc import Callable

import numpy as np

from logitkit import _core
from logitkit._costs import CALL_CYCLES
from logitkit._design import Design
from logitkit._solvers.position import NotFinite
from logitkit._solvers.quadratics import Blocks, Columns, Exact, Kind, Point
from logitkit._solvers.result import End
from logitkit._storage import Array

# The L1 penalty on an intercept that must stay zero.
_PINNED = 1e150
import os
TRACE=os.environ.get("TRACE")

class Proximal:
    """One binary classifier or a softmax. `theta` is columns x (features + 1).

    `l1` and `l2` are the features' penalties at a strength of 1. The model of the curvature is
    kept from one strength to the next.
    """

    def __init__(
        self,
        design: Design,
        targets: _core.Targets,
        penalties: tuple[Array, Array],
        intercept: bool,
        theta: Array,
        progress: Callable[[float], object] | None,
    ) -> None:
        self.design, self.targets, self.progress = design, targets, progress
        self.intercept, self.theta = intercept, theta
        self._units = np.zeros((2, *theta.shape))
        self._units[0, :, :-1], self._units[1, :, :-1] = penalties
        self._has_free_features = not penalties[0].all()
        self.gradient, self._trial, self._trial_gradient, self._direction = np.empty((4, *theta.shape))
        self.residuals, self._curvature = np.empty((2, len(theta), design.n_rows))
        self._probabilities = None if len(theta) == 1 else np.empty_like(self.residuals)
        self._pass = design.pass_cycles(len(theta)) + 2 * CALL_CYCLES
        self._kinds = [kind(design, targets) for kind in (Columns, Blocks, Exact)]
        self._kind: Kind | None = None
        self._model: _core.Quadratic | None = None
        self.loss = self.value = self.gap = self._breach = math.inf
        # Cycles since the model was built, and on its kind at this strength.
        self._on_model = self._on_kind = 0.0
        self.steps = 0

    def minimise(self, strength: float, tol: float, max_steps: int, guess: Array | None) -> End:
        """Starts from `theta`, or from a `guess` if that is better."""
        self._l1, self._l2 = strength * self._units
        if not self.intercept:
            self._l1[:, -1] = _PINNED
        self._start(guess)
        self.steps, self._on_kind = 0, 0
        gain = least_gain = least_breach = math.inf
        idle, rate = 0, 0.0
        while True:
            target = tol * self.value
            # No dual point holds unpenalised features exactly, so the steps must also have shrunk.
            if self.gap <= target and (gain <= target or not self._has_free_features):
                return End.OPTIMUM
            if self.steps >= max_steps:
                return End.OUT_OF_STEPS
            fresh = self._renew(rate, stuck=idle > 1)
            assert self._kind
            before, (gain, length) = gain, self._step(target)
            if TRACE: import time;print(f"{time.perf_counter()%100:8.4f} s={strength:.4g} p={self.design.n_features} nz={np.count_nonzero(self.theta)} {type(self._kind).__name__:8s}{'*' if fresh else ' '} v={self.value:.12g} gain={gain:.1e} gap={self.gap/self.value:.1e} br={self._breach:.1e} len={length:.2g} sw={self._model.operations/(1+np.count_nonzero(self.theta)):.0f}")
            rate = gain / before if length == 1 and gain < 0.02 * self.value and before else 1
            idle += 1
            if self._breach < least_breach / 2:
                least_breach, idle = self._breach, 0
            if length and (1e-22 * self.value < gain < least_gain / 4 or gain > 1e-13 * self.value):
                least_gain, idle = gain, 0
            if idle > (20 if isinstance(self._kind, Blocks) else 4):
                # Rounding keeps the residuals from being feasible. Moved by a Newton step they
                # are, and the gap is then what that step would gain.
                self.gap = min(self.gap, gain)
                return End.OPTIMUM if gain <= max(target, 1e-11 * self.value) else End.STALLED

    def _start(self, guess: Array | None) -> None:
        known = self.loss < math.inf
        if known:
            self._judge(self.theta, self.gradient, self.loss)
        if guess is not None:
            before = self.value
            if self._measure(guess, self._trial_gradient) <= before:
                self.theta, self.gradient, self._trial_gradient = guess, self._trial_gradient, self.gradient
                return
        if guess is not None or not known:
            if not math.isfinite(self._measure(self.theta, self.gradient)):
                raise NotFinite

    def _measure(self, theta: Array, gradient: Array) -> float:
        rows = self._curvature, self._probabilities, self.residuals
        self.loss = self.design.gradient(self.targets, theta.T, gradient.T, *rows)[0]
        self._judge(theta, gradient, self.loss)
        if self.progress:
            self.progress(self.gap / self.value)
        return self.value

    def _judge(self, theta: Array, gradient: Array, loss: float) -> None:
        self.value, self.gap, self._breach = _core.duality_gap(
            theta, gradient, self._l1, self._l2, loss, self.targets, self.residuals
        )

    def _step(self, target: float) -> tuple[float, float]:
        """The gain that the model predicted, and the step's length: zero if none gained."""
        slope, value, length = self._find_direction(target), self.value, 1.0
        self.steps += 1
        for attempt in range(60 if -math.inf < slope < 0 else 0):
            _core.move(self.theta, self._direction, length, self._trial, self.design.workers)
            change = self._measure(self._trial, self._trial_gradient) - value
            # Rounding can hide a small gain, but a short step's gain is also seen in the slopes.
            if change <= 1e-4 * length * slope or (change < 1e-11 * value and self._falls(slope, length)):
                self.theta, self._trial = self._trial, self.theta
                self.gradient, self._trial_gradient = self._trial_gradient, self.gradient
                if isinstance(self._model, _core.GramQuadratic):
                    self._model.learn(self._direction, length, self.gradient, self._trial_gradient)
                return -slope / 2, length
            if -length * slope < 1e-20 * value and attempt > 2:
                break
            excess = change - length * slope
            shrink = -length * slope / (2 * excess) if 0 < excess < math.inf else 0
            length *= min(max(shrink, 0.1 ** (1 + attempt // 4)), 0.5)
        self._measure(self.theta, self.gradient)
        return abs(slope) / 2, 0

    def _falls(self, slope: float, length: float) -> bool:
        rise = float(((self._trial_gradient - self.gradient) * self._direction).sum())
        return rise < -1.9 * slope

    def _find_direction(self, target: float) -> float:
        kind, model, gradient = self._kind, self._model, self.gradient
        assert kind and model
        shift, accuracy = kind.shift(), kind.accuracy
        if shift is not None:
            gradient = gradient.copy()
            gradient[:, :-1] -= gradient[:, -1:] * shift
        if isinstance(kind, Columns):
            # Close to the optimum the model is right to many digits, and worth solving so.
            gap = self.gap / self.value
            accuracy = min(accuracy, max(gap, 0.3 * target / (self.gap + 1e-300), 1e-3))
        limit = int(max(200 * self._non_zeros(), 3e6 / self._cost.move))
        vectors = self.theta, gradient, self._l1, self._l2, self._direction
        slope = model.minimise(*vectors, accuracy, limit, self.design.workers)
        if shift is not None:
            self._direction[:, -1] -= _core.times(self._direction, np.append(shift, 0))
        spent = self._pass + model.operations * self._cost.move
        self._on_model, self._on_kind = self._on_model + spent, self._on_kind + spent
        return slope

    def _non_zeros(self) -> int:
        return int(np.count_nonzero(self.theta)) + 10

    def _renew(self, rate: float, *, stuck: bool) -> bool:
        """Builds a model if there is none, or if the slow steps since the last have paid for it."""
        kind, model = self._kind, self._model
        if kind is None or (self._on_kind > self._upgrade_at and not isinstance(kind, Exact)):
            self._choose()
        if kind is self._kind and isinstance(model, _core.GramQuadratic) and self._pairs:
            build, full = self._cost.build, model.rank >= 2 * self._pairs
            slow = rate > (0.003 if isinstance(kind, Exact) else 0.9)
            worth = self._on_model * (4 if rate >= 1 else 1) > build
            if not (full or (slow and worth) or (stuck and isinstance(kind, Exact))):
                return False
        assert self._kind
        # Two large models need not be held at once.
        self._model = model = None
        at = Point(self.theta, self.gradient, self._curvature, self._probabilities)
        self._model, self._on_model = self._kind.build(at, self._l1, self._pairs), 0
        self._on_kind += self._cost.build
        return True

    def _choose(self) -> None:
        """The cheapest kind at first, and the exact one once its price has been spent."""
        wanted = np.count_nonzero((self.theta != 0) | (abs(self.gradient) >= self._l1))
        non_zeros = (self._non_zeros() + int(wanted)) // 2
        costs = {kind: cost for kind in self._kinds if (cost := kind.cost(non_zeros))}
        totals = {
            kind: cost.builds * cost.build + cost.steps * self._pass + cost.sweeps * non_zeros * cost.move
            for kind, cost in costs.items()
        }
        if os.environ.get("KIND"): totals={k:v for k,v in totals.items() if type(k).__name__==os.environ["KIND"]}
        exact = self._kinds[-1]
        self._kind = exact if self._kind else min(totals, key=totals.__getitem__)
        self._cost, self._upgrade_at = costs[self._kind], 1.5 * totals.get(exact, math.inf)
        self._pairs = self._kind.pairs if self._cost.build > self._pass else 0
