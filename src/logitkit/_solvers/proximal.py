"""Proximal Newton steps on all of a design's columns, until the duality gap is small."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit import _core
from logitkit._design import Design
from logitkit._loss import base_rates, class_totals
from logitkit._solvers.position import NotFinite, shrinkage
from logitkit._solvers.quadratics import Point
from logitkit._solvers.result import End, Fit
from logitkit._solvers.stepper import Stepper
from logitkit._storage import Array

# The L1 penalty on an intercept that must stay zero.
_PINNED = 1e150
# How far from its optimum an intercept is taken to be, at most, before the steps are short.
_FAR_INTERCEPT = 30
_POLISHED = 1e-9


class Task(NamedTuple):
    """A binary classifier's or a softmax's loss, plus `sum(l1 * |theta| + l2 * theta² / 2)` times
    a strength."""

    design: Design
    targets: _core.Targets
    l1: Array
    l2: Array
    intercept: bool
    progress: Callable[[float], object] | None

    def penalties(self) -> Array:
        """The L1 and L2 penalties at a strength of 1, each columns x (features + 1)."""
        both = np.zeros((2, self.targets.columns, len(self.l1) + 1))
        both[0, :, :-1], both[1, :, :-1] = self.l1, self.l2
        return both

    def start(self) -> Array:
        """The base rates, columns x (features + 1)."""
        theta = np.zeros((self.targets.columns, len(self.l1) + 1))
        if self.intercept:
            theta[:, -1] = base_rates(self.targets, class_totals(self.targets))
        return theta


def solve_if_tiny(task: Task, strength: float, tol: float, max_steps: int) -> Fit | None:
    """Plain steps without the interpreter. None if they do not suit the task, or fall short."""
    design, targets = task.design, task.targets
    size = targets.columns * (design.n_features + 1)
    single = targets.code is None or targets.columns == 1
    if not single or size * size * (design.n_rows + 5 * size) > 3e6 or max_steps < 100:
        return None
    if task.progress or not task.l1.all():
        return None
    (l1, l2), theta = strength * task.penalties(), task.start()
    l1[:, -1] = 0 if task.intercept else _PINNED
    steps, value, gap = _core.proximal_newton(
        design.matrix, targets, l1, l2, theta, tol, _POLISHED, _FAR_INTERCEPT, design.workers
    )
    return None if gap is None else Fit(theta.T, value, gap / value, [steps], End.OPTIMUM)


class Proximal:
    """`theta` is columns x (features + 1). The curvature is kept from strength to strength.

    `value` is the objective at the last strength, which a guess must beat.
    """

    def __init__(self, task: Task, theta: Array, value: float) -> None:
        self.task, self.theta, design = task, theta, task.design
        self._units = task.penalties()
        self._has_free_features = not task.l1.all()
        self.gradient, self._trial_gradient, self._direction = np.empty((3, *theta.shape))
        self.residuals, self._curvature = np.empty((2, len(theta), design.n_rows))
        self._probabilities = None if len(theta) == 1 else np.empty_like(self.residuals)
        self.stepper = Stepper(design, task.targets, task.intercept)
        self.loss = self.gap = self._breach = math.inf
        self.value = value
        self._measured = False
        self.steps = 0

    def minimise(
        self, strength: float, tol: float, max_steps: int, guess: Array | None, *, near: bool
    ) -> End:
        """Starts from `theta`, or from a `guess` if that is better. Neither is overwritten.

        `near` says that this is one of many close strengths.
        """
        self._l1, self._l2 = strength * self._units
        if not self.task.intercept:
            self._l1[:, -1] = _PINNED
        self._start(guess)
        stepper, self.steps = self.stepper, 0
        stepper.begin(self._l1, self._l2, near=near)
        gain = least_gain = least_breach = math.inf
        idle, rate = 0, 0.0
        while True:
            target = tol * self.value
            # An unpenalised slope adds itself times the way that is left. That way is short once
            # the steps are, and even before then an intercept is not far off.
            way = (
                0.01 if gain <= target else math.inf if self._has_free_features else _FAR_INTERCEPT
            )
            gap = self.gap + way * self._free_slopes
            # The optimality conditions hold closely too, and to the last digits where that is free.
            polish = stepper.is_cheap and tol <= 1e-7 and not near
            settled = self._breach <= (_POLISHED if polish else 1e3 * tol) or idle > 1
            if gap <= target and (settled or self.steps >= max_steps):
                self.gap = gap
                return End.OPTIMUM
            if self.steps >= max_steps:
                return End.OUT_OF_STEPS
            at = Point(self.theta, self.gradient, self._curvature, self._probabilities)
            stepper.renew(at, self._breach, rate, stuck=idle > 1)
            needed = target / (self.gap + 1e-300)
            slope = stepper.find(at, self._direction, max(self.gap / self.value, 0.3 * needed))
            self.steps += 1
            if near and self._is_last(slope, target):
                return End.OPTIMUM
            before, gain, length = gain, abs(slope) / 2, self._step(slope)
            rate = gain / before if length == 1 and gain < 0.02 * self.value and before else 1
            idle += 1
            if self._breach < least_breach / 2:
                least_breach, idle = self._breach, 0
            if length and (1e-22 * self.value < gain < least_gain / 4 or gain > 1e-13 * self.value):
                least_gain, idle = gain, 0
            if idle > (20 if stepper.kind.pairs else 4):
                if stepper.try_harder():
                    idle = 0
                    continue
                # Rounding keeps the residuals from being feasible. Moved by a Newton step they
                # are, and the gap is then what that step would gain.
                if gain > max(target, 1e-11 * self.value):
                    return End.STALLED
                self.gap = gain
                return End.OPTIMUM

    def _start(self, guess: Array | None) -> None:
        if guess is not None:
            before = self.value
            if self._measure(guess, self._trial_gradient) < before:
                self._accept(guess)
                return
        if guess is None and self._measured:
            self._judge(self.theta, self.gradient)
        elif not math.isfinite(self._measure(self.theta, self.gradient)):
            raise NotFinite

    def _measure(self, theta: Array, gradient: Array) -> float:
        task, rows = self.task, (self._curvature, self._probabilities, self.residuals)
        self.loss = task.design.gradient(task.targets, theta.T, gradient.T, *rows)[0]
        self._measured = True
        self._judge(theta, gradient)
        if task.progress:
            task.progress(self.gap / self.value)
        return self.value

    def _judge(self, theta: Array, gradient: Array) -> None:
        self.value, self.gap, self._breach, self._free_slopes = _core.duality_gap(
            theta, gradient, self._l1, self._l2, self.loss, self.task.targets, self.residuals
        )

    def _accept(self, theta: Array) -> None:
        self.theta, self.gradient, self._trial_gradient = theta, self._trial_gradient, self.gradient

    def _is_last(self, slope: float, target: float) -> bool:
        """Where passes are dear, the step itself can prove a small gap, and needs no check."""
        if not (-slope < target and self._breach < 0.02):
            return False
        gap = self.stepper.gap_from_step(self._curvature, self._direction, slope)
        if gap > target:
            return False
        self.theta, self.gap, self._measured = self.theta + self._direction, gap, False
        return True

    def _step(self, slope: float) -> float:
        """The length of the step, or zero if none gained."""
        value, length, trial = self.value, 1.0, np.empty(self.theta.shape)
        for attempt in range(60 if -math.inf < slope < 0 else 0):
            _core.move(self.theta, self._direction, length, trial, self.task.design.workers)
            change = self._measure(trial, self._trial_gradient) - value
            if change <= 1e-4 * length * slope or (change < 1e-11 * value and self._falls(slope)):
                self._accept(trial)
                self.stepper.learn(self._direction, length, self.gradient, -change / value)
                return length
            if -length * slope < 1e-20 * value and attempt > 2:
                break
            length *= shrinkage(change, length * slope, attempt)
        self._measure(self.theta, self.gradient)
        return 0

    def _falls(self, slope: float) -> bool:
        """Rounding can hide a small gain, but the slopes at the two ends still show it."""
        return (
            float(((self._trial_gradient - self.gradient) * self._direction).sum()) < -1.9 * slope
        )
