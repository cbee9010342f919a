"""L-BFGS that starts from a model of the curvature, and renews or upgrades it as that pays.

With an exact model renewed at every step, this is Newton's method.
"""

import math
from typing import NamedTuple

from logitkit import _core
from logitkit._solvers import gap
from logitkit._solvers.curvature import Diagonal, Exact, Model
from logitkit._solvers.objective import Asks, Problem
from logitkit._solvers.plan import Plan
from logitkit._solvers.position import Position, PositionOnLine
from logitkit._solvers.result import End
from logitkit._solvers.woodbury import Outliers, WithOutliers
from logitkit._storage import Array


class Goal(NamedTuple):
    """Stop when the gap is under both `relative` times the objective and `absolute`."""

    relative: float
    absolute: float
    max_steps: int
    # A rough fit is only a start, and nothing about it is verified.
    rough: bool = False
    # One more step at the end doubles the digits of the coefficients.
    polish: bool = False


class Minimiser:
    """Solves one problem. After `run`, `at`, `gap` and `steps` hold the result."""

    model: Model

    def __init__(
        self, problem: Problem, plan: Plan, goal: Goal, theta: Array, model: Model | None
    ) -> None:
        self.problem, self.plan, self.goal = problem, plan, goal
        self.at = (PositionOnLine if problem.objective.split else Position)(problem, theta)
        self.inherits = type(model) in plan.costs
        self.kind = plan.first()
        if model and self.inherits:
            self.model, self.kind = model, type(model)
        self.history = _core.History(theta.size, plan.pairs, single=theta.size > 20_000)
        self.solved, self.solved_before = theta.copy(), theta.copy()
        self.gap = self.slope = self.target = self.least_gain = self.least_bound = math.inf
        self.rate = self.stretch = 1.0
        # Steps in all, since the model was built, on its kind, and without progress.
        self.steps = self.on_model = self.on_kind = self.idle = 0
        self.squares_before: Array | None = None
        self.has_outliers: bool | None = None
        self.unbounded = problem.objective.least_penalty == 0 and not goal.rough
        self.next_separation_check = 30

    def run(self) -> Asks[End]:
        yield from self.at.evaluate()
        wanted = None if self.inherits else self.kind
        while True:
            if wanted:
                yield from self.build(wanted)
            self._look_ahead()
            free_step = self._last_step_is_free()
            reached = self.steps > 0 and (self.gap <= self.target or free_step)
            if self.unbounded and self._is_separated():
                return End.SEPARATED
            if (reached or self.steps % 10 == 9) and self._is_misled():
                yield from self.at.evaluate(double=True)
                wanted = self.kind
                continue
            if reached and self.gap <= self.target * (10 if free_step else 1):
                wanted = yield from self._doubt()
                if wanted is None:
                    yield from self._finish(free_step)
                    return End.OPTIMUM
                if self.on_model or wanted is not self.kind:
                    continue
            if self.steps >= self.goal.max_steps:
                # A polished fit aims far beyond its tolerance.
                close = self.goal.polish and self.gap <= 1e-10 * self.at.value
                return End.OPTIMUM if close else End.OUT_OF_STEPS
            if (yield from self._step()):
                gains = self.at.gains[-self.on_model :]
                shortfall = self.gap / self.target
                wanted = self.plan.next_model(
                    self.kind, self.on_kind, gains, self.at.value, self.target, shortfall
                )
            elif not (wanted := (yield from self._recover())):
                close = self.gap <= max(self.target, 1e-9 * self.at.value)
                return End.OPTIMUM if close else End.STALLED

    def run_for_model(self) -> Asks[End]:
        """Run on a sample, and end with a model that is good enough for all the rows."""
        end = yield from self.run()
        kind = self.plan.to_hand_on(self.kind)
        moved = sum(self.at.gains[self.steps - self.on_model :]) > 0.01 * self.at.value
        if moved or kind is not self.kind:
            yield from self.build(kind)
        return end

    def build(self, kind: type[Model]) -> Asks[None]:
        if self.on_model:
            self.squares_before = self.model.squares
        # Two large models need not be held at once.
        vars(self).pop("model", None)
        self.on_model, self.on_kind = 0, self.on_kind if kind is self.kind else 0
        self.kind, outliers = kind, None
        if self.has_outliers and kind is not Exact:
            outliers = Outliers(self.problem, *(yield from self.problem.take_outliers()))
        self.model = yield from kind.build(self.problem)
        if outliers:
            self.model = WithOutliers(self.model, outliers)
        if not math.isfinite(self.model.squares.max()):
            yield from self.at.widen_or_fail()
            yield from self.build(kind)

    def _look_ahead(self) -> None:
        """Find the next direction, and estimate the gap from it."""
        at = self.at
        self.solved, self.solved_before = self.solved_before, self.solved
        self.model.solve(at.gradient, self.solved)
        secant = at.length * (at.end_slope - self.slope) if self.on_model else 0
        vectors = at.gradient, self.solved, self.solved_before
        self.slope = self.history.next_direction(
            *vectors, at.length, secant, at.direction, self.problem.design.workers
        )
        predicted = abs(self.slope) / 2
        if self.kind is Exact:
            estimate, self.rate = gap.from_exact_model(at.gains, self.on_model, predicted)
        else:
            estimate, self.rate = gap.from_crude_model(
                at.gains, self.on_model, self.on_kind, predicted, at.bound, self.problem.columns > 1
            )
        if self.kind is Diagonal:
            estimate = gap.allow_for_dependence(estimate, at.bound)
        # One steep direction can shrink the history's scale, and with it every prediction.
        self.gap = max(predicted, min(at.bound, max(estimate, 0.01 * self.history.model_decrement)))
        # No objective is negative.
        self.gap = min(self.gap, at.value)
        self.target = min(self.goal.relative * at.value, max(self.goal.absolute, 1e-17 * at.value))
        self.target = max(self.target, 1e-300)

    def _step(self) -> Asks[bool]:
        """False if the step failed, or the gains have sunk into rounding and stopped shrinking."""
        at, slope = self.at, self.slope
        if not (slope < 0 and (yield from at.step(slope, 1.0 if self.on_model else self.stretch))):
            return False
        gain = at.gains[-1]
        if not self.on_model:
            # Far from the optimum the curvature falls along each step, so Newton's are too short.
            far = gain > 0.02 * at.value and at.end_slope > slope
            self.stretch = min(max(at.length * slope / (slope - at.end_slope), 1), 2) if far else 1
        self.steps += 1
        self.on_model += 1
        self.on_kind += 1
        self.idle += 1
        if gain < self.least_gain / 2 or gain > at.value * (1e-7 if at.single else 1e-14):
            self.least_gain, self.idle = gain, 0
        # While a huge row saturates, nothing is gained but the gradient still shrinks.
        if self.target < at.bound < self.least_bound / 2:
            self.least_bound, self.idle = at.bound, 0
        return self.idle <= (4 if self.kind is Exact else 25)

    def _recover(self) -> Asks[type[Model] | None]:
        """After a failure, the next remedy: float64, a new model, a better one."""
        stale = self.on_model and not self.idle
        wanted = self.kind if self.at.single or stale else self.plan.above(self.kind)
        self.least_gain, self.idle = math.inf, 0
        yield from self.at.evaluate(double=True)
        return wanted

    def _last_step_is_free(self) -> bool:
        """Where convergence is fast, a last step that cannot overshoot needs no pass."""
        credit = min(0.2 / self.rate, 10)
        near = self.gap <= min(self.goal.relative * self.at.value, credit * self.target)
        if not near or credit < 1 or self.goal.rough or self.kind is Diagonal:
            return False
        reach = self.at.reach()
        # The diagonal often shows a large value without a search for it.
        at_least = math.sqrt(4 * self.model.squares.max() / self.problem.objective.total_weight)
        return reach * max(at_least, 1) < 0.3 and reach * self.problem.largest < 0.3

    def _finish(self, free_step: bool) -> Asks[None]:
        if free_step:
            self.at.theta += self.at.direction
        elif self.goal.polish and self.slope < 0 and self.steps < self.goal.max_steps:
            yield from self.at.step(self.slope)

    def _is_misled(self) -> bool:
        """Whether float32, or a row with huge values, keeps the fit from seeing its optimum."""
        if self.goal.rough:
            return False
        late = self.gap < 10 * self.target or self.steps > 20
        unproven = self.kind is not Exact and self.at.bound > self.target
        unsearched = self.has_outliers is None
        if late and unproven and unsearched and not gap.is_tame(self.problem, self.gap):
            self.has_outliers = self.problem.find_outliers()
            if self.has_outliers:
                return True
        return (
            self.at.single and gap.rounding_error(self.model.squares, self.at.theta) > self.target
        )

    def _doubt(self) -> Asks[type[Model] | None]:
        """The model to go on with, if the estimate of the gap is not to be trusted."""
        problem, weakness = self.problem, self.at.bound / self.target
        if self.goal.rough or weakness <= 1:
            return None
        if self.kind is Exact:
            # A stale Hessian shows as slow steps, and can put the gap many times too low.
            has_room = self.gap < min(self.target / 4, self.goal.relative * self.at.value / 50)
            # A step that was cut short shows that no quadratic fits here.
            if (self.on_model and self.rate > 0.05 and not has_room) or self.at.length < 0.9:
                return Exact
        elif self.rate > 0.2 and self.plan.affords_proof(self.kind, self.steps, weakness):
            return Exact
        elif gap.is_tame(problem, self.gap):
            return None
        before, now = self.squares_before, self.model.squares
        if self.on_model:
            before, now = now, (yield from problem.moments()).squares
        return (
            None if before is not None and gap.curvature_held(problem, before, now) else self.kind
        )

    def _is_separated(self) -> bool:
        """Whether steps would only make coefficients grow. A fit that ends is judged afterwards."""
        if self.at.value < self.problem.objective.perfect_loss:
            return True
        if self.steps < self.next_separation_check:
            return False
        self.next_separation_check += self.steps // 2
        return self.problem.is_separated(self.at.theta)
