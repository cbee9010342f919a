"""The profile likelihood of one linear combination of the unknowns."""

import math

from logitkit._solvers.likelihood import Likelihood
from logitkit._solvers.polish import Point, lowest, minimise
from logitkit._storage import Array

# Of the log-likelihood, beside the last step's predicted gain.
ENOUGH = 1e-8
# With more unknowns, other starts would make a summary take minutes.
_MOST_RESTARTED = 30


class Profile:
    """Of `combination @ beta`. `inverse` is that of the information at the `best` point."""

    def __init__(self, model: Likelihood, best: Point, inverse: Array, combination: Array) -> None:
        self.model, self.best, self.inverse, self.held = model, best, inverse, combination
        self.estimate = float(combination @ best.beta)
        self.deviation = math.sqrt(combination @ inverse @ combination)
        # How the other unknowns follow, were the likelihood quadratic.
        self.ridge = inverse @ combination / self.deviation**2

    def _solve(self, near: Array, ridge: Array, at: float) -> Point:
        start = near + ridge * (at - self.held @ near)
        return minimise(self.model, start, ENOUGH, held=self.held, inverse=self.inverse)

    def _root(self, point: Point) -> float:
        return math.sqrt(max(2 * (point.value - self.best.value), 0))

    def _lowest(self, found: Point, at: float) -> Point:
        """Firth's objective can have several minima where it is far from a quadratic."""
        wald = abs(at - self.estimate) / self.deviation
        quadratic = abs(self._root(found) - wald) < wald / 10
        if quadratic or len(found.beta) > _MOST_RESTARTED or not self.model.count_high_leverages():
            return found
        # The held unknown moves alone, and not along the ridge that led to this minimum.
        variances = self.inverse.diagonal()
        alone = self.held * variances / (self.held**2 @ variances)
        starts = [scale * self.best.beta for scale in (0, 1, 2, 5)] + [
            found.beta / 2,
            found.beta * 2,
        ]
        return lowest([found, *(self._solve(start, alone, at) for start in starts)], ENOUGH)

    def statistic(self, at: float) -> float:
        """Twice the loss of likelihood. A leap that fails is made in shorter steps."""
        point, ridge, here, leap = self.best, self.ridge, self.estimate, at - self.estimate
        for _ in range(100):
            to = at if abs(leap) >= abs(at - here) else here + leap
            found = self._solve(point.beta, ridge, to)
            if not found.gain <= ENOUGH:
                leap /= 4
            elif to == at:
                return self._root(self._lowest(found, at)) ** 2
            else:
                point, ridge, here = found, (found.beta - point.beta) / (to - here), to
                leap *= 2
        return math.nan

    def bound(self, z: float) -> float:
        """Where the signed root of the statistic is z."""
        point, distance, inside = self.best, abs(z) * self.deviation, 0.0
        for _ in range(10):
            at, found = self._crossing(z, point, inside, distance)
            if (
                math.isnan(at)
                or (point := self._lowest(found, float(self.held @ found.beta))) is found
            ):
                return at
            inside = distance = abs(self.held @ point.beta - self.estimate)
        return math.nan

    def _crossing(
        self, z: float, point: Point, inside: float, distance: float
    ) -> tuple[float, Point]:
        """By Newton's method within a bracket, from a `point` at the distance `inside`."""
        ridge, side, here, outside = self.ridge, math.copysign(1, z), inside, math.inf
        nearer, jumps = point, 0
        for _ in range(200):
            found, guess = self._solve(point.beta, ridge, self.estimate + side * distance), math.nan
            root, solved = self._root(found), found.gain <= ENOUGH
            if solved:
                slope = side * float(found.gradient @ ridge)
                guess = distance + (abs(z) - root) * root / slope if slope > 0 else math.inf
                if abs(guess - distance) <= 1e-4 * distance and abs(root / abs(z) - 1) < 1e-4:
                    return self.estimate + side * guess, found
                if distance != here:
                    ridge = (found.beta - point.beta) / (side * (distance - here))
                point, here = found, distance
            nearer = found if root < abs(z) else nearer
            inside, outside = (distance, outside) if root < abs(z) else (inside, distance)
            if outside - inside < 1e-5 * inside:
                # The root jumps here, between two minima. The lower one goes on.
                point, here, ridge = nearer, inside, self.ridge
                if (jumps := jumps + 1) > 3:
                    return self.estimate + side * inside, nearer
                outside, guess = math.inf, 1.001 * inside
            middle = min((inside + outside) / 2, 3 * inside or math.inf)
            distance = guess if inside < guess < min(outside, 3 * distance) else middle
        return math.nan, point
