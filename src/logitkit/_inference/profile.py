"""The profile likelihood of one linear combination of the unknowns."""

import math

from logitkit._solvers.likelihood import Likelihood
from logitkit._solvers.minima import WORK, lowest
from logitkit._solvers.polish import Point, minimise
from logitkit._storage import Array

# Of the log-likelihood, beside the last step's predicted gain.
ENOUGH = 1e-8


class Profile:
    """Of `combination @ beta`. `inverse` is that of the information at the `best` point."""

    def __init__(self, model: Likelihood, best: Point, inverse: Array, combination: Array) -> None:
        self.model, self.best, self.inverse, self.held = model, best, inverse, combination
        covariances = inverse.dot(combination)
        self.estimate = float(combination.dot(best.beta))
        self.deviation = math.sqrt(combination.dot(covariances))
        # How the other unknowns follow, were the likelihood quadratic.
        self.ridge = covariances / self.deviation**2

    def _solve(self, start: Array, enough: float = ENOUGH) -> Point:
        return minimise(self.model, start, enough, held=self.held, inverse=self.inverse)

    def _root(self, point: Point) -> float:
        return math.sqrt(max(2 * (point.value - self.best.value), 0))

    def _lowest(self, found: Point) -> Point:
        # The bounds and the test of every unknown share the work.
        return lowest(self.model, found, ENOUGH, held=self.held, work=WORK / (3 * self.model.size))

    def statistic(self, at: float) -> float:
        """Twice the loss of likelihood. A leap that fails is made in shorter steps."""
        point, ridge, here, leap = self.best, self.ridge, self.estimate, at - self.estimate
        for _ in range(100):
            to = at if abs(leap) >= abs(at - here) else here + leap
            found = self._solve(point.beta + ridge * (to - here))
            if not found.gain <= ENOUGH:
                leap /= 4
            elif to == at:
                return self._root(self._lowest(found)) ** 2
            else:
                point, ridge, here = found, (found.beta - point.beta) / (to - here), to
                leap *= 2
        return math.nan

    def bound(self, z: float) -> float:
        """Where the signed root of the statistic is z."""
        side, inside, point = math.copysign(1, z), 0.0, self.best
        distance, ridge = self._forecast(z)
        for _ in range(30):
            distance, found = self._crossing(z, point, ridge, inside, distance)
            if math.isnan(distance) or (point := self._lowest(found)) is found:
                return self.estimate + side * distance
            inside = distance = abs(float(self.held.dot(point.beta)) - self.estimate)
            ridge = self.ridge
        return math.nan

    def _forecast(self, z: float) -> tuple[float, Array]:
        """The bound's distance and the way there, from a rough look at Wald's bound."""
        wald = z * self.deviation
        way = self.ridge * wald
        found = self._solve(self.best.beta + way, 0.01)
        share = self._next_distance(abs(z), found, 1, way)
        if not 0.7 < share < 1.4:
            return abs(wald), self.ridge
        # The path leaves the ridge with the square of the distance.
        bend = found.beta - self.best.beta - way
        return share * abs(wald), self.ridge + bend * (share / wald)

    def _next_distance(self, goal: float, found: Point, distance: float, way: Array) -> float:
        """A Newton step for the root, along a `way` that adds one to the distance."""
        root, slope = self._root(found), float(found.gradient.dot(way))
        return distance + (goal - root) * root / slope if slope > 0 else math.inf

    def _crossing(
        self, z: float, point: Point, ridge: Array, inside: float, distance: float
    ) -> tuple[float, Point]:
        """By Newton's method within a bracket, from a `point` at the distance `inside`."""
        side, goal, here, outside = math.copysign(1, z), abs(z), inside, math.inf
        way, nearer, jumps = ridge * side, point, 0
        for _ in range(200):
            found, guess = self._solve(point.beta + way * (distance - here)), math.nan
            root = self._root(found)
            # Far beyond the bound, rows can lose their curvature and a solution can be false.
            if found.gain <= ENOUGH and root < 2 * goal + 1:
                guess = self._next_distance(goal, found, distance, way)
                # The error that is left is about the square of this one.
                if abs(guess - distance) <= 2e-3 * distance and abs(root / goal - 1) < 2e-3:
                    return guess, found
                if distance != here:
                    way = (found.beta - point.beta) / (distance - here)
                point, here = found, distance
            nearer = found if root < goal else nearer
            inside, outside = (distance, outside) if root < goal else (inside, distance)
            if outside - inside < 1e-5 * inside:
                # The root jumps here, between two minima. The lower one goes on.
                point, here, way = nearer, inside, self.ridge * side
                if (jumps := jumps + 1) > 3:
                    self.model.evaluate(nearer.beta)
                    return inside, nearer
                outside, guess = math.inf, 1.001 * inside
            middle = min((inside + outside) / 2, 3 * inside or math.inf)
            distance = guess if inside < guess < min(outside, 3 * distance) else middle
        return math.nan, point
