"""L-BFGS that starts from a model of the curvature, and renews or upgrades it as that pays.

With an exact model renewed at every step, this is Newton's method.
"""

import enum
import math
from typing import NamedTuple

import numpy as np

from logitkit import _core
from logitkit._solvers.curvature import Exact, Model
from logitkit._solvers.objective import Asks, Problem
from logitkit._solvers.plan import Plan, trend
from logitkit._solvers.rank import is_separated
from logitkit._storage import Array

# An error under this counts as none when separation is judged.
_SATURATED = 1e-8


class Goal(NamedTuple):
    """Stop when the gap is under both `relative` times the objective and `absolute`."""

    relative: float
    absolute: float
    max_steps: int
    # A rough fit is only a start, and nothing about it is verified.
    rough: bool = False
    # Take one more step at the end, which doubles the digits of the coefficients.
    polish: bool = False


class End(enum.IntEnum):
    OPTIMUM = enum.auto()
    STALLED = enum.auto()
    OUT_OF_STEPS = enum.auto()
    SEPARATED = enum.auto()


class NotFinite(ArithmeticError):
    """The data has a NaN or an infinity, or overflows."""


class Minimiser:
    """Solves one problem. After `run`, `theta`, `value`, `gap` and `steps` hold the result."""

    def __init__(self, problem: Problem, plan: Plan, theta: Array, model: Model | None) -> None:
        self.problem, self.plan, self.workers = problem, plan, problem.design.workers
        self.theta = theta
        self.model = model if type(model) in plan.costs else None
        self.kind = type(self.model) if self.model else plan.first()
        self.trial, self.gradient, self.trial_gradient, self.solved, self.solved_before = (
            np.empty(theta.shape) for _ in range(5)
        )
        self.direction = np.zeros(theta.shape)
        self.history = _core.History(theta.size, plan.pairs, single=theta.size > 20_000)
        self.value = self.bound = self.gap = math.inf
        self.steps = self.steps_on_kind = 0
        # The gain of each step since the model was built, and the last one's length and s.y.
        self.gains: list[float] = []
        self.length = self.secant = 0.0
        self.stretch = 1.0
        self.squares_before: Array | None = None

    def run(self, goal: Goal) -> Asks[End]:
        objective = self.problem.objective
        unbounded = objective.least_penalty == 0 and not goal.rough
        next_check = 20
        yield from self._restart()
        wanted = None if self.model else self.kind
        while True:
            if wanted:
                yield from self.build(wanted)
            slope = self._find_direction()
            self.gap, rate = self._estimate_gap(slope)
            target = min(goal.relative * self.value, max(goal.absolute, 1e-17 * self.value))
            # Where convergence is fast, a last step that cannot overshoot needs no pass.
            near = self.gap <= min(goal.relative * self.value, target * min(0.2 / rate, 10))
            free_step = near and rate < 0.2 and not goal.rough and self._step_is_short()
            if unbounded and self.steps >= next_check:
                next_check += next_check // 2
                if is_separated(self.problem, _SATURATED):
                    return End.SEPARATED
            if unbounded and self.value < objective.perfect_loss:
                return End.SEPARATED
            if (self.gap <= target or free_step) and self.steps:
                # The rows that cause a separation have errors of about the gap.
                saturation = max(30 * self.gap / objective.least_weight, _SATURATED)
                if unbounded and is_separated(self.problem, saturation):
                    if saturation == _SATURATED:
                        return End.SEPARATED
                    goal = goal._replace(absolute=_SATURATED * objective.least_weight / 300)
                elif goal.rough or self.bound <= target or (yield from self._curvature_holds()):
                    if free_step:
                        self.theta += self.direction
                    elif goal.polish and slope < 0 and self.steps < goal.max_steps:
                        yield from self._line_search(slope)
                    return End.OPTIMUM
                elif self.gains:
                    wanted = self.kind
                    continue
            if self.steps >= goal.max_steps:
                return End.OUT_OF_STEPS
            if slope < 0 and (yield from self._line_search(slope)) and not self._stagnant():
                progress = self.steps_on_kind, self.gains, self.value, target
                wanted = self.plan.next_model(self.kind, *progress)
            elif not (wanted := (yield from self._recover())):
                if unbounded and is_separated(self.problem, _SATURATED):
                    return End.SEPARATED
                return End.OPTIMUM if self.gap <= max(target, 1e-9 * self.value) else End.STALLED

    def _restart(self, *, double: bool = False) -> Asks[None]:
        loss = yield from self.problem.evaluate(self.theta, self.gradient, double=double)
        self.value, slope, self.bound = self._penalise(loss, self.theta, self.gradient)
        self.single = self.problem.design.single
        self.least_gain, self.idle_steps = math.inf, 0
        if not math.isfinite(self.value + slope):
            if not self.single:
                raise NotFinite
            yield from self._restart(double=True)

    def _penalise(self, loss: float, theta: Array, gradient: Array) -> tuple[float, float, float]:
        penalty, slope, bound = _core.penalise(
            theta, self.problem.penalty, self.direction, gradient, self.workers
        )
        return loss + penalty, slope, bound

    def build(self, kind: type[Model]) -> Asks[None]:
        if self.model and self.gains:
            self.squares_before = self.model.squares
        if kind is not self.kind:
            self.kind, self.steps_on_kind = kind, 0
        self.model, moments = None, []
        for squared in kind.moments:
            moments.append((yield from self.problem.moments(squared=squared)))  # noqa: PERF401
        self.model = kind(self.problem, *moments)
        if not math.isfinite(self.model.squares.max()):
            if not self.single:
                raise NotFinite
            yield from self._restart(double=True)
            yield from self.build(kind)
        self.gains, self.secant = [], 0.0

    def _find_direction(self) -> float:
        assert self.model is not None
        self.solved, self.solved_before = self.solved_before, self.solved
        self.model.solve(self.gradient, self.solved)
        vectors = self.gradient, self.solved, self.solved_before
        return self.history.next_direction(
            *vectors, self.length, self.secant, self.direction, self.workers
        )

    def _estimate_gap(self, slope: float) -> tuple[float, float]:
        """The gap, and by what factor a step shrinks it.

        The gap is the predicted gain and all that would follow it at the present rate.
        """
        predicted = abs(slope) / 2
        if self.kind is Exact and not self.gains:
            return predicted, 0.01
        if len(self.gains) < 2 and self.kind is not Exact:
            return max(predicted, min(self.bound, 100 * predicted)), 1.0
        rate, latest = trend([*self.gains, predicted])
        gap = max(predicted, min(self.bound, max(predicted, latest) / (1 - rate) ** 1.5))
        return gap, rate

    def _step_is_short(self) -> bool:
        """Whether no margin would move far enough to change the curvature."""
        reach = float(abs(self.direction).sum(axis=0).max())
        return reach < 0.3 and reach * self.problem.design.largest < 0.3

    def _curvature_holds(self) -> Asks[bool]:
        """Whether the curvature behind the estimate would last over the remaining steps.

        A row with a huge value can supply nearly all of a column's curvature while its own loss is
        under the gap. The gap then looks tiny, until that row saturates.
        """
        assert self.model is not None
        problem = self.problem
        if self.kind is not Exact:
            largest = problem.design.largest
            if largest * largest * self.gap < problem.objective.least_penalty:
                return True
        if self.gains:
            before = self.model.squares
            now = yield from problem.moments(squared=True)
        elif self.squares_before is not None:
            before, now = self.squares_before, self.model.squares
        else:
            return False
        return bool((before <= 2 * now + problem.penalty[:-1, None]).all())

    def _line_search(self, slope: float) -> Asks[bool]:
        length = 1.0 if self.gains else self.stretch
        noise = self.value * (1e-6 if self.single else 1e-13)
        short, long = 0.0, math.inf
        for attempt in range(50):
            _core.move(self.theta, self.direction, length, self.trial, self.workers)
            loss = yield from self.problem.evaluate(self.trial, self.trial_gradient)
            value, new_slope, bound = self._penalise(loss, self.trial, self.trial_gradient)
            gain = self.value - value
            if abs(gain) <= noise:
                # Rounding hides the change, but the slopes still tell it.
                gain = -length * (slope + new_slope) / 2
            if gain >= -1e-4 * length * slope > 0 and math.isfinite(new_slope):
                # A saturated row is a wall that no model sees from afar. Stopping well short of
                # it would leave every later step just as blind.
                blind = new_slope < 0.9 * max(1 - length, 0.3) * slope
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
        if not self.gains:
            # Far from the optimum the curvature falls along each step, so Newton's are too short.
            far = gain > 0.02 * value and new_slope > slope
            self.stretch = min(max(length * slope / (slope - new_slope), 1), 2) if far else 1
        self.theta, self.trial = self.trial, self.theta
        self.gradient, self.trial_gradient = self.trial_gradient, self.gradient
        self.value, self.bound = value, bound
        self.length, self.secant = length, length * (new_slope - slope)
        self.gains.append(gain)
        self.steps += 1
        self.steps_on_kind += 1
        return True

    def _stagnant(self) -> bool:
        """Whether the gains have sunk into rounding noise and stopped shrinking."""
        gain = self.gains[-1]
        self.idle_steps += 1
        if gain < self.least_gain / 2 or gain > self.value * (1e-7 if self.single else 1e-14):
            self.least_gain, self.idle_steps = gain, 0
        return self.idle_steps > (4 if self.kind is Exact else 25)

    def _recover(self) -> Asks[type[Model] | None]:
        """After a failure, the next remedy: float64, a new model, a better one."""
        stale = self.gains and not self.idle_steps
        wanted = self.kind if self.single or stale else self.plan.above(self.kind)
        yield from self._restart(double=True)
        return wanted
