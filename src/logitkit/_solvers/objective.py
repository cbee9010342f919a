"""The ridge objective, split into independent problems that share their passes over X.

A softmax is one problem; each binary classifier is one. A solver is a generator that yields what
it needs from the data, and `Objective.drive` serves all that wait with a single pass.
"""

import enum
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from logitkit._core import Line, Targets
from logitkit._design import Design
from logitkit._loss import Loss, Part, select
from logitkit._storage import Array, Csr

Result = TypeVar("Result")


class Need(enum.IntEnum):
    """In the order served: moments read the curvature that the next gradient overwrites."""

    SUMS = enum.auto()
    SQUARES = enum.auto()
    BACKWARD = enum.auto()  # X.T times a line's residuals
    DOUBLE = enum.auto()  # a gradient or margins, and float64 from now on
    GRADIENT = enum.auto()
    FORWARD = enum.auto()  # X times a point, without the offset


Asks: TypeAlias = Generator[Need, Any, Result]


class Rows(NamedTuple):
    """A problem's rows and weights, with the curvature (columns x rows) at its latest point."""

    design: Design
    weights: Array
    curvature: Array
    probabilities: Array | None


class Problem:
    """`penalty` has an entry for each feature and then the intercept, which it can only pin."""

    def __init__(
        self, objective: "Objective", column: int, columns: int, parts: list[Part]
    ) -> None:
        self.objective, self.column, self.columns = objective, column, columns
        self.design, self.penalty = objective.design, objective.penalty
        self.point = self.gradient = self.penalty
        self.parts, self.weights = parts, objective.weights
        if objective.split:
            own = None if objective.targets.code is None else np.array([column])
            self.targets = select(objective.targets, slice(None), own)
            self.line = Line(self.targets)
        if objective.loss.grouped:
            rows = np.concatenate([part.rows for part in self.parts])
            self.design, self.weights = self.design.take(rows), self.weights[rows]

    def evaluate(self, point: Array, gradient: Array, *, double: bool = False) -> Asks[float]:
        """The loss at a point, without the penalty."""
        self.point, self.gradient = point, gradient
        loss: float = yield Need.DOUBLE if double else Need.GRADIENT
        return loss

    def forward(self, point: Array, *, double: bool = False) -> Asks[Array]:
        """The margins of a point, columns x rows, without the offset."""
        self.point = point
        margins: Array = yield Need.DOUBLE if double else Need.FORWARD
        return margins

    def evaluate_on_line(self, point: Array, step: float, gradient: Array) -> Asks[float]:
        """Like `evaluate`, for the point that lies `step` along the line."""
        self.point, part = point, self.parts[0]
        stored = self.rows().curvature, part.probabilities
        loss = self.line.measure(step, self.design.workers, *stored)[0]
        gradient[:-1] = yield Need.BACKWARD
        gradient[-1] = self.line.residuals.sum(axis=1)
        return loss

    @property
    def largest(self) -> float:
        """A bound on the absolute values, known after the first pass."""
        if self.design.matrix.sparse:
            return self.objective.design.largest
        return max(part.design.largest for part in self.parts)

    def rows(self) -> Rows:
        if len(self.objective.problems) == 1:
            part = self.parts[0]
            assert part.curvature is not None
            return Rows(self.design, self.weights, part.curvature, part.probabilities)
        pieces = [self._own(part) for part in self.parts]
        curvature = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        return Rows(self.design, self.weights, curvature[None], None)

    def take_curvature(self, rows: Array) -> Array:
        """Some rows' curvature, columns x rows, which is zero from now until the next pass."""
        taken = self.rows().curvature[:, rows].astype(float)
        for part in self.parts:
            assert part.curvature is not None
            stored = part.curvature if self.columns > 1 else self._own(part)[None]
            stored[:, rows[(rows >= 0) & (rows < part.design.n_rows)]] = 0
            rows = rows - part.design.n_rows
        return taken

    def _own(self, part: Part) -> Array:
        assert part.curvature is not None
        curvature: Array = part.curvature[part.columns.searchsorted(self.column)]
        return curvature

    def moments(self, *, squared: bool) -> Asks[Array]:
        """The curvature-weighted sums of each feature, or of its square; features x columns."""
        if self.objective.loss.grouped or len(self.objective.problems) == 1:
            return self.design.column_sums(self.rows().curvature, squared=squared)
        sums: Array = yield Need.SQUARES if squared else Need.SUMS
        return sums


class Objective:
    """The weighted loss plus `sum(penalty * theta²) / 2`.

    A `split` one makes each pass in two halves, with a search over the margins between them.
    """

    def __init__(
        self, design: Design, targets: Targets, penalty: Array, probabilities: bool
    ) -> None:
        self.design, self.targets, self.penalty = design, targets, penalty
        self.weights = targets.weights_or_ones()
        self.least_penalty = float(penalty[:-1].min())
        least_weight = 1.0 if targets.weights is None else float(targets.weights.min())
        self.total_weight = design.n_rows if targets.weights is None else targets.weights.sum()
        # A loss under this has every row right, which without a penalty proves separation.
        free = not penalty[:-1].any() and targets.offset is None
        self.perfect_loss = 1e-3 * least_weight if free else 0
        self.loss = Loss(design, targets)
        self._keeps_probabilities = probabilities and targets.code is None
        self.split = not self.loss.grouped and _pays_to_split(design)
        self._make_room()
        if targets.code is None:
            self.problems = [Problem(self, 0, targets.columns, self.loss.parts)]
        else:
            parts: list[list[Part]] = [[] for _ in range(targets.columns)]
            for part in self.loss.parts:
                for column in part.columns.tolist():
                    parts[column].append(part)
            self.problems = [Problem(self, column, 1, own) for column, own in enumerate(parts)]

    def _make_room(self) -> None:
        dtype = np.float32 if self.design.single and not self.split else np.float64
        for part in self.loss.parts:
            shape = len(part.columns), part.design.n_rows
            part.curvature = np.empty(shape, dtype)
            part.probabilities = np.empty(shape, dtype) if self._keeps_probabilities else None

    def drive(
        self, solvers: list[Asks[Result]], cycles: float, after_pass: Callable[[], object]
    ) -> list[Result]:
        """Run one solver for each problem. `cycles` is what one does between passes."""
        results: dict[int, Result] = {}
        waiting: dict[int, Need] = {}

        def resume(reply: tuple[int, Any]) -> None:
            index, answer = reply
            try:
                waiting[index] = solvers[index].send(answer)
            except StopIteration as end:
                results[index] = end.value
                waiting.pop(index, None)

        replies: list[tuple[int, Any]] = [(index, None) for index in range(len(solvers))]
        while True:
            # Small steps would only contend for the interpreter.
            if len(replies) > 1 and cycles > 500_000:
                self.design.workers.each(resume, replies, cycles * len(replies))
            else:
                for reply in replies:
                    resume(reply)
            if not waiting:
                return [results[index] for index in range(len(solvers))]
            need = min(waiting.values())
            if need < Need.DOUBLE:
                indices = sorted(index for index in waiting if waiting[index] is need)
                answers: list[Any] = self._column_sums(indices, need)
            else:
                if need is Need.DOUBLE and self.design.single:
                    self._use_double()
                indices = sorted(waiting)
                serve = self._forward if self.split else self._evaluate
                answers = serve([self.problems[index] for index in indices])
                after_pass()
            replies = list(zip(indices, answers, strict=True))

    def _column_sums(self, indices: list[int], need: Need) -> list[Array]:
        problems = [self.problems[index] for index in indices]
        lines = [
            p.line.residuals if need is Need.BACKWARD else p.rows().curvature for p in problems
        ]
        weights = lines[0] if len(lines) == 1 else np.vstack(lines)
        sums = self.design.column_sums(weights, squared=need is Need.SQUARES)
        return [sums] if len(lines) == 1 else list(np.ascontiguousarray(sums.T)[:, :, None])

    def _forward(self, problems: list[Problem]) -> list[Array]:
        points = problems[0].point if len(problems) == 1 else np.hstack([p.point for p in problems])
        return np.split(self.design.margins(points), len(problems))

    def _evaluate(self, problems: list[Problem]) -> list[float]:
        if len(self.problems) == 1:
            return self.loss.evaluate(problems[0].point, problems[0].gradient)
        if len(problems) < len(self.loss.active):
            self.loss.restrict(np.array([problem.column for problem in problems]))
        points = np.array([problem.point[:, 0] for problem in problems])
        gradients = np.empty_like(points)
        losses = self.loss.evaluate(points.T, gradients.T)
        for problem, gradient in zip(problems, gradients, strict=True):
            problem.gradient[:, 0] = gradient
        return losses

    def _use_double(self) -> None:
        designs = {self.design, *(part.design for part in self.loss.parts)}
        for design in designs.union(problem.design for problem in self.problems):
            design.use_double()
        self._make_room()


def _pays_to_split(design: Design) -> bool:
    """Exact line searches spare a third of the steps on text, where long rows make them cheap.

    The margins are then updated, not found anew, so huge values would wipe out their digits.
    """
    if not isinstance(design.source, Csr) or design.n_features < 1000:
        return False
    return design.matrix.entries > 40 * design.n_rows and design.largest < 1e4
