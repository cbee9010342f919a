"""Whole L1 and elastic-net fits: a falling sequence of strengths, on a working set of columns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from logitkit import _core
from logitkit._design import Design
from logitkit._layouts import Work
from logitkit._loss import base_rates, class_totals, one_classifier
from logitkit._solvers.position import NotFinite
from logitkit._solvers.proximal import Proximal
from logitkit._solvers.result import End, Fit, drawn_on, side_by_side
from logitkit._solvers.ridge import PINNED, Ridge
from logitkit._storage import Array, Csr
import os
# A longer leap down in strength is made in rough stages, which keeps the working set small.
_LEAP = float(os.environ.get("LEAP",0.3))
_ROUGH = float(os.environ.get("ROUGH",0.1))


@dataclass(slots=True)
class Task:
    """One problem: the loss plus `strength * sum(l1 * |theta| + l2 * theta² / 2)`."""

    design: Design
    targets: _core.Targets
    l1: Array
    l2: Array
    intercept: bool
    tol: float
    max_steps: int
    progress: Callable[[float], object] | None


class Lasso:
    """A softmax or some binary classifiers, packed for a path of so many `points`.

    From the strength `top` upward, every penalised coefficient is zero.
    """

    def __init__(self, task: Task, points: int) -> None:
        design, code, passes = task.design, task.targets.code, min(20 * points, 20 + 3 * points)
        self.design, tasks = design, [task]
        if code is None or len(code) == 1:
            design.repack(Work(task.targets.columns, passes, passes / 10))
        else:
            design.repack(Work(1, passes * len(code), all_rows=bool(code.all())))
            parts = (one_classifier(task.targets, code, column) for column in range(len(code)))
            tasks = [
                replace(task, design=design.take(rows) if len(rows) < design.n_rows else design, targets=own)
                for rows, own in parts
            ]
        self.descents = [Descent(task) for task in tasks]
        self.top = max(descent.top for descent in self.descents)

    def path(self, strengths: list[float], start: Array | None = None) -> Iterator[Fit]:
        """The fit at each of some falling strengths. `start` is (features + 1) x columns."""
        if len(self.descents) == 1:
            return self.descents[0].path(strengths, start)

        def whole_path(column: int) -> list[Fit]:
            own = None if start is None else start[:, [column]]
            return list(self.descents[column].path(strengths, own))

        # Short steps would only contend for the interpreter.
        cycles = self.design.pass_cycles(1)
        paths = self.design.workers.each(whole_path, range(len(self.descents)), 100 * cycles * (cycles > 1e6))
        return (side_by_side(list(fits)) for fits in zip(*paths, strict=True))


class Descent:
    """One problem on its way down the strengths. From `top` upward, it stays at its start."""

    def __init__(self, task: Task) -> None:
        self.task, design = task, task.design
        self.free = np.flatnonzero(task.l1 == 0)
        self.inverse_l1 = 1 / task.l1
        self.inverse_l1[self.free] = 0
        # The strength that holds each feature at zero. Those in the working set count as zero.
        self.pressures, self.outside = np.empty(design.n_features), self.inverse_l1
        self.features = self.free if len(self.free) else np.zeros(1, np.intp)
        self.solver: Proximal | None = None
        self.theta, self.null_end = self._null_model()
        self.top = self._survey(self._residuals())
        self.is_whole = False

    def _null_model(self) -> tuple[Array, End]:
        task, targets = self.task, self.task.targets
        theta = np.zeros((targets.columns, len(self.features) + 1))
        if not len(self.free) and (targets.offset is None or not task.intercept):
            theta[:, -1] = base_rates(targets, class_totals(targets)) if task.intercept else 0
            return theta, End.OPTIMUM
        part = task.design.columns(self.features)
        if not len(self.free):
            part = part.stand_in(np.zeros((part.n_rows, 1)), None)
        penalty = np.append(task.l1[self.features] > 0, 0 if task.intercept else PINNED)
        fit = Ridge(part, targets, penalty, 1e-12, 1000).fit(None)
        fit.theta[-1] *= task.intercept
        return fit.theta.T.copy(), fit.end if fit.end is End.SEPARATED else End.OPTIMUM

    def _residuals(self) -> Array:
        design, targets = self.task.design, self.task.targets
        if len(self.free):
            design = design.columns(self.features)
        else:
            design = design.stand_in(np.zeros((design.n_rows, 1)), None)
        residuals = np.empty((targets.columns, design.n_rows))
        design.gradient(targets, self.theta.T, np.empty_like(self.theta).T, residuals=residuals)
        return residuals

    def _survey(self, residuals: Array) -> float:
        """Checks every column, and returns the highest pressure outside the working set."""
        slopes = self.task.design.column_sums(residuals)
        if self.solver is None and not math.isfinite(slopes.sum()):
            raise NotFinite
        self.highest = _core.pressures(slopes, self.outside, self.pressures)
        return self.highest

    def path(self, strengths: list[float], start: Array | None) -> Iterator[Fit]:
        task, reached = self.task, self.top
        if start is not None and strengths[0] < self.top:
            reached = self._resume(start, strengths[0])
        self.trail: list[tuple[float, Array]] = []
        for strength in strengths:
            self.steps, strength = 0, min(strength, 2 * self.top or 1)
            while strength < _LEAP * reached * 0.7 and not self._can_leap(strength):
                self._solve(_LEAP * reached, reached, _ROUGH)
                reached *= _LEAP
            end = self._solve(strength, reached, task.tol)
            reached = min(strength, reached)
            yield self._fit(max(end, self.null_end))
        self.solver = None

    def _resume(self, start: Array, strength: float) -> float:
        self.features = np.union1d(self.features, np.flatnonzero(start[:-1].any(axis=1)))
        self.theta = start[np.append(self.features, -1)].T.copy()
        return strength

    def _can_leap(self, strength: float) -> bool:
        design = self.task.design
        if os.environ.get("NOLEAP"): return False
        tall = design.n_rows > 10 * design.n_features
        return tall and (self.is_whole or self._wants_all(np.count_nonzero(self.pressures > strength) // 2))

    def _wants_all(self, count: int) -> bool:
        design, p = self.task.design, self.task.design.n_features
        if 3 * count > p:
            return True
        return p * p < design.matrix.entries and design.gram_cycles(1) < 8 * design.cost.in_pass(1)

    def _solve(self, strength: float, reached: float, tol: float) -> End:
        # Pressures seldom rise as fast as the strength falls.
        threshold = strength - 0.5 * max(reached - strength, 0)
        while True:
            if self.solver is None or (not self.is_whole and self.highest > threshold):
                self._widen(strength)
            solver = self.solver
            assert solver
            guess = self._guess(strength)
            end = solver.minimise(strength, tol, self.task.max_steps - self.steps, guess)
            self.theta, self.steps = solver.theta, self.steps + solver.steps
            self.trail = [point for point in self.trail if point[0] > strength][-2:]
            self.trail.append((strength, solver.theta.copy()))
            if self.is_whole or self._survey(solver.residuals) <= strength or tol == _ROUGH:
                return end
            if end is End.OUT_OF_STEPS:
                solver.gap = max(solver.gap, (1 - strength / self.highest) * solver.value)
                return end
            threshold = strength

    def _guess(self, strength: float) -> Array | None:
        """The path so far, drawn on. A coefficient stops at zero."""
        if len(self.trail) < 2 or not strength < self.trail[-1][0] < self.top:
            return None
        guess, last = drawn_on(self.trail, strength), self.trail[-1][1]
        guess[:, :-1] *= guess[:, :-1] * last[:, :-1] > 0
        return guess

    def _widen(self, strength: float) -> None:
        """A new working set: the non-zeros, and the features that are nearest to joining them."""
        task, design, old = self.task, self.task.design, self.features
        in_use = self.theta[:, :-1].any(axis=0) | (task.l1[old] == 0)
        if self.solver:
            self.pressures[old] = abs(self.solver.gradient[:, :-1]).max(axis=0) * self.inverse_l1[old]
        used, pressing = int(in_use.sum()), int(np.count_nonzero(self.pressures > strength))
        self.pressures[old[in_use]] = np.inf
        count = used + max(30, used // 2, min(pressing - used, 3 * used + 100))
        self.is_whole = self._wants_all(count) or self._can_leap(strength)
        if self.is_whole:
            features, part = np.arange(design.n_features), design
        else:
            # Most pressures are far too low to be worth ranking.
            near = np.flatnonzero(self.pressures > 0.5 * strength)
            near = near if len(near) >= count else np.arange(design.n_features)
            features = np.sort(near[np.argpartition(-self.pressures[near], count - 1)[:count]])
            part = design.columns(features)
            part.repack(Work(task.targets.columns, 15, 1))
        places = features.searchsorted(old[in_use])

        def carried(theta: Array) -> Array:
            moved = np.zeros((len(theta), len(features) + 1))
            moved[:, places], moved[:, -1] = theta[:, :-1][:, in_use], theta[:, -1]
            return moved

        self.trail = [(at, carried(theta)) for at, theta in self.trail]
        self.features, self.theta, self.outside = features, carried(self.theta), self.inverse_l1.copy()
        self.outside[features] = 0
        penalties = task.l1[features], task.l2[features]
        self.solver = Proximal(part, task.targets, penalties, task.intercept, self.theta, task.progress)

    def _fit(self, end: End) -> Fit:
        solver = self.solver
        assert solver
        used = solver.theta.any(axis=0)
        used[-1] = True
        theta = solver.theta.T[used]
        if len(solver.theta) > 1:
            theta[-1] -= theta[-1].mean()
        return Fit(theta, solver.value, solver.gap / solver.value, [self.steps], end, self.features[used[:-1]])
