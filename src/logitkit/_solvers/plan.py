"""Which curvature model to use, and when to renew it, by estimated cost."""

import math

from logitkit._design import Design
from logitkit._loss import CALL_CYCLES
from logitkit._solvers.curvature import LADDER, Exact, Model


def trend(gains: list[float]) -> tuple[float, float]:
    """By what factor the gains have been shrinking a step, and the latest gain, smoothed."""
    window = min(len(gains) // 2, max(2, len(gains) // 4))
    if not window:
        return 0.5, gains[-1]
    late, early = sum(gains[-window:]), sum(gains[-2 * window : -window])
    rate = min(max((late / early) ** (1 / window), 1e-9), 0.99) if early > 0 else 0.99
    return rate, late * rate ** (window - 1) * (1 - rate) / (1 - rate**window)


class Plan:
    """Costs are in cycles, for one of `problems` whose passes are `shared` or their own."""

    def __init__(self, design: Design, columns: int, problems: int, shared: bool = True) -> None:
        size = (design.n_features + 1) * columns
        sharers = problems if shared else 1
        self.step = design.pass_cycles(columns * sharers) / sharers + 50 * size + CALL_CYCLES
        costs = {model: model.cost(design, columns, problems) for model in LADDER}
        self.costs = {model: cost for model, cost in costs.items() if cost}
        exact = self.costs.get(Exact)
        self.newton_step = self.step + exact.build if exact else math.inf
        if self.newton_step < max(2.5 * self.step, 2e6):
            self.costs = {Exact: self.costs[Exact]}
        # The history is as long as it can be while it stays cheap beside a pass.
        self.pairs = int(min(max(self.step / (10 * size), 4), 24))

    def total(self, model: type[Model]) -> float:
        cost = self.costs[model]
        return cost.builds * cost.build + cost.steps * (self.step + cost.apply)

    def first(self) -> type[Model]:
        return min(self.costs, key=self.total)

    def above(self, model: type[Model]) -> type[Model] | None:
        better = [other for other in self.costs if LADDER.index(other) > LADDER.index(model)]
        return min(better, key=self.total, default=None)

    def next_model(
        self, model: type[Model], steps: int, gains: list[float], value: float, target: float
    ) -> type[Model] | None:
        """What to build now, if anything, after `steps` on this kind and `gains` on this build."""
        cost, count = self.costs[model], len(gains)
        step = self.step + cost.apply
        if model is Exact and (cost.build <= step or self.newton_step < 5e5):
            return Exact
        rate, latest = trend(gains)
        ahead = step * math.log(target / latest) / math.log(rate) if latest > target > 0 else 0
        better = self.above(model)
        # Waiting until a part of the price is spent bounds the loss if the forecast is wrong.
        if better and count >= 4 and min(ahead, steps * step / 0.3) > self.total(better):
            return better
        if model is Exact:
            stale = count > 1 or gains[0] > 0.02 * value
        else:
            # The curvature changes only as far as the point moves.
            stale = count >= 6 and (sum(gains) > 0.02 * value or count > 100)
        return model if stale and min(2 * count * step, ahead / 2) > cost.build else None
