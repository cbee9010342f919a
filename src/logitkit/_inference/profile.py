"""The profile likelihood of one linear combination of the unknowns."""

import math

from logitkit._solvers.likelihood import Likelihood
from logitkit._solvers.polish import Point, minimise
from logitkit._storage import Array

# Of the log-likelihood, beside the last step's predicted gain.
ENOUGH = 1e-8


class Profile:
    """Of `combination @ beta`. `inverse` is that of the information at the `best` point."""

    def __init__(self, model: Likelihood, best: Point, inverse: Array, combination: Array) -> None:
        self.model, self.best, self.inverse, self.held = model, best, inverse, combination
        self.estimate = float(combination @ best.beta)
        self.deviation = math.sqrt(combination @ inverse @ combination)
        # How the other unknowns follow, were the likelihood quadratic.
        self.ridge = inverse @ combination / self.deviation**2

    def _step(self, point: Point, ridge: Array, to: float) -> Point:
        start = point.beta + ridge * (to - self.held @ point.beta)
        return minimise(self.model, start, ENOUGH, held=self.held, inverse=self.inverse)

    def statistic(self, at: float) -> float:
        """Twice the loss of likelihood. A leap that fails is made in shorter steps."""
        point, ridge, here, leap = self.best, self.ridge, self.estimate, at - self.estimate
        for _ in range(100):
            to = at if abs(leap) >= abs(at - here) else here + leap
            found = self._step(point, ridge, to)
            if not found.gain <= ENOUGH:
                leap /= 4
            elif to == at:
                return max(2 * (found.value - self.best.value), 0)
            else:
                point, ridge, here = found, (found.beta - point.beta) / (to - here), to
                leap *= 2
        return math.nan

    def bound(self, z: float) -> float:
        """Where the signed root of the statistic is z: by Newton's method, within a bracket."""
        point, ridge, side = self.best, self.ridge, math.copysign(1, z)
        here, inside, outside = 0.0, 0.0, math.inf
        distance = abs(z) * self.deviation
        for _ in range(100):
            found, guess = self._step(point, ridge, self.estimate + side * distance), math.nan
            root = math.sqrt(max(2 * (found.value - self.best.value), 0))
            if found.gain <= ENOUGH:
                slope = side * float(found.gradient @ ridge)
                guess = distance + (abs(z) - root) * root / slope if slope > 0 else math.inf
                if abs(guess - distance) <= 1e-4 * distance:
                    return self.estimate + side * guess
                ridge = (found.beta - point.beta) / (side * (distance - here))
                point, here = found, distance
            inside, outside = (distance, outside) if root < abs(z) else (inside, distance)
            if outside - inside < 1e-7 * inside:
                return self.estimate + side * inside
            guess = min(guess, 3 * distance)
            distance = (
                guess
                if inside < guess < outside
                else min((inside + outside) / 2, 3 * inside or math.inf)
            )
        return math.nan
