"""The proximal solver's steps: which quadratic model gives them, and when it is built anew."""

import math

import numpy as np

from logitkit import _core
from logitkit._costs import CALL_CYCLES
from logitkit._design import Design
from logitkit._solvers.quadratics import Blocks, Columns, Cost, Exact, Kind, Pairs, Point
from logitkit._storage import Array

# From here, it pays to spare the pass that would check a last step.
_DEAR_PASS = 1e6
_FINEST = 1e-4


class Stepper:
    kind: Kind
    cost: Cost

    def __init__(self, design: Design, targets: _core.Targets, intercept: bool) -> None:
        self.design = design
        self._kinds: list[Kind] = [
            kind(design, targets, intercept) for kind in (Columns, Blocks, Pairs, Exact)
        ]
        self._every_kind = self._kinds
        self._pass = design.pass_cycles(targets.columns) + 2 * CALL_CYCLES
        self.model: _core.Quadratic | None = None
        self._unknowns = self._chosen_for = 0
        self._built_at: Array | None = None
        # Cycles in all, since the model was built, and at this strength.
        self.spent = self._on_model = self._on_strength = 0.0
        self._patience = math.inf
        # A least curvature for every row, while saturated ones invite steps that are far too long.
        self._floor = self._built_floor = 0.0
        # The objective's relative fall since the model was built.
        self._fall = 0.0
        # A Hessian this cheap is built whole at every step, without a thought.
        self._all, side = None, design.n_features + 1
        cost = self._kinds[-1].cost(side * targets.columns // 2, design.n_features)
        if cost and cost.build < 1.5 * self._pass and self._pass < _DEAR_PASS:
            self._all = np.ones((targets.columns, side), bool)
            self.kind, self.cost, self._unknowns = self._kinds[-1], cost, self._all.size

    @property
    def is_cheap(self) -> bool:
        """Whether another Newton step would cost next to nothing."""
        return self._pass < _DEAR_PASS and (self.model is None or isinstance(self.kind, Exact))

    def begin(self, l1: Array, l2: Array, *, near: bool) -> None:
        """A new strength, which may be `near` the last."""
        self._l1, self._l2, self._near, self._on_strength = l1, l2, near, 0
        # Curvature can vanish within a step. Damping keeps a margin's change to a few units.
        self._damping, self._care, self._steps = 0.3, 1.0, 0

    def renew(self, at: Point, breach: float, rate: float, *, stuck: bool) -> None:
        """Builds a model, unless the last one will do. Its last step shrank the gain by `rate`."""
        self._steps += 1
        if self._steps > 8 and rate > 0.25:
            # A loose solve never reaches the flat directions of an ill-conditioned model.
            self._care = max(self._care / 2, _FINEST)
        upgrade = self._on_strength > self._patience
        if self._all is None and not upgrade and self._will_do(at, breach, rate, stuck):
            return
        # Two large models need not be held at once.
        self.model, self._built_floor, self._fall = None, self._floor, 0
        at = self._with_floor(at) if self._floor else at
        if self._all is not None:
            self.model = self.kind.build(at, self._all)
            return
        live = (at.theta != 0) | (abs(at.gradient) >= self._l1)
        self._unknowns = int(np.count_nonzero(live))
        if upgrade or self._unknowns > 1.5 * self._chosen_for:
            self._choose(live, upgrade)
        if not isinstance(self.kind, Columns) and self.cost.build > self._pass:
            live = self._with_likely(at, live)
        self.model = self.kind.build(at, live)
        exact = isinstance(self.kind, Exact) and len(at.theta) == 1 and self._pass > _DEAR_PASS
        self._built_at = at.curvature.copy() if exact else None
        self._spend(self.cost.build)
        self._on_model = 0

    def try_harder(self) -> bool:
        """Turns to a better model, or to solving this one closely. False if neither is left."""
        if isinstance(self.kind, Exact) or (self._patience == math.inf and self._care <= _FINEST):
            return False
        self._care, self._damping = _FINEST, 0
        self._patience = -1 if self._patience < math.inf else math.inf
        return True

    def _will_do(self, at: Point, breach: float, rate: float, stuck: bool) -> bool:
        model = self.model
        if not isinstance(model, _core.GramQuadratic) or self.cost.build < self._pass:
            return False
        if model.breach_outside(at.gradient, self._l1) > 0.3 * breach:
            return False
        if self._floor > self._built_floor:
            return False
        paid = self._on_model * (4 if rate >= 1 else 1) > self.cost.build
        if isinstance(self.kind, Exact):
            return not (stuck or (paid and rate > 0.003))
        # The same point would give the same sample again, without the corrections.
        changed = (
            self._fall > 3e-4
            or self._floor < self._built_floor
            or self._on_model > 10 * self.cost.build
        )
        return not (paid and changed and rate > 0.1)

    def _with_floor(self, at: Point) -> Point:
        shares = at.probabilities
        shares = None if shares is None else shares + self._floor * (1 / len(shares) - shares)
        curvature = at.curvature + self._floor * self._kinds[0].weights
        return at._replace(curvature=curvature, probabilities=shares)

    def _with_likely(self, at: Point, live: Array) -> Array:
        """A model that is to last also covers the unknowns that are nearest to leaving zero."""
        pressures = np.where(live, np.inf, abs(at.gradient) / self._l1)
        left_out = pressures.size - int(1.25 * self._unknowns) - 20
        least = np.partition(pressures.ravel(), left_out)[left_out] if left_out > 0 else 0
        return np.asarray(pressures > max(least, 0.3))

    def _choose(self, live: Array, upgrade: bool) -> None:
        """The cheapest kind; or a better one, once its price has been spent at one strength."""
        unknowns = self._chosen_for = self._unknowns + 1
        features = min(int(1.25 * live.any(axis=0).sum()) + 20, self.design.n_features)
        if upgrade:
            self._kinds = self._kinds[self._kinds.index(self.kind) + 1 :]
        costs = {kind: cost for kind in self._kinds if (cost := kind.cost(unknowns, features))}

        def total(kind: Kind, near: bool) -> float:
            cost = costs[kind]
            builds, steps, sweeps = cost.near if near else cost.far
            return builds * cost.build + steps * self._pass + sweeps * unknowns * cost.move

        if not costs:
            # The unknowns have outgrown every better kind.
            self._kinds = self._every_kind
            return self._choose(live, upgrade=False)
        self.kind = min(costs, key=lambda kind: total(kind, self._near))
        better = list(costs)[list(costs).index(self.kind) + 1 :]
        self.cost, self._on_strength = costs[self.kind], 0
        self._patience = 0.5 * min((total(kind, False) for kind in better), default=math.inf)

    def _spend(self, cycles: float) -> None:
        self.spent += cycles
        self._on_model += cycles
        self._on_strength += cycles

    def find(self, at: Point, direction: Array, accuracy: float) -> float:
        """Writes the step, and returns the objective's slope along it; see `Quadratic.minimise`.

        Close to the optimum, an exact model is worth solving to the `accuracy` that is given.
        """
        kind, gradient, l2, means = self.kind, at.gradient, self._l2, None
        assert self.model
        if isinstance(kind, Columns):
            means, accuracy = kind.transposed.means, min(max(accuracy, 1e-3), kind.accuracy)
            pull = gradient + l2 * at.theta
            breaches = np.where(
                at.theta == 0, abs(pull) - self._l1, abs(pull + np.copysign(self._l1, at.theta))
            )
            damping = self._damping * np.maximum(breaches, 0) * kind.transposed.largest
            damping[:, -1] = 0
            gradient, l2 = gradient - gradient[:, -1:] * means - damping * at.theta, l2 + damping
        else:
            accuracy = kind.accuracy
        care = 1 if isinstance(kind, Exact | Blocks) else self._care
        limit = int(max(200 * self._unknowns, (3e6 + 5 * self._pass) / self.cost.move))
        vectors = at.theta, gradient, self._l1, l2, direction
        slope = self.model.minimise(*vectors, accuracy * care, limit, self.design.workers)
        if means is not None:
            direction[:, -1] -= _core.times(direction, means)
        self._spend(self._pass + self.model.operations * self.cost.move)
        return slope

    def learn(self, direction: Array, length: float, gradient: Array, fall: float) -> None:
        """From a step that was taken, and the objective's relative `fall`."""
        self._fall += fall
        if length < 0.15 and fall > 1e-13:
            self._floor = min(max(10 * self._floor, 1e-4), 0.1)
        elif length == 1:
            self._floor = self._floor / 10 if self._floor > 1e-7 else 0
        if length < 1 or self._steps > 4:
            self._damping = min(self._damping * (0.3 if length == 1 else 5), 1)
        if self.kind.pairs and isinstance(self.model, _core.GramQuadratic):
            self.model.learn(direction, length, gradient)

    def gap_from_step(self, at: Point, direction: Array, slope: float) -> float:
        """The duality gap at the residuals that an exact model's step predicts, or else infinity.

        Those are feasible even if the model is old, and the gap grows by as much as any row's
        curvature has since shrunk. They must stay probabilities, so no margin may move far.
        """
        if self._built_at is None or not (self.model and self.model.finished):
            return math.inf
        if self.model.breach_outside(at.gradient, self._l1):
            return math.inf
        growth = max(float(np.fmax.reduce(self._built_at[0] / at.curvature[0])), 1)
        reach = float(abs(direction).sum()) * max(self.design.largest, 1)
        return growth * abs(slope) if growth * reach < 1 else math.inf
