"""The inputs of the `fit` and `unseen` groups, and the objective that judges every contestant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bench import data, generate
from bench.data import Array, Labelled, Matrix

Weights: TypeAlias = tuple[Array, Array]  # coef_ and intercept_


@dataclass(frozen=True)
class Problem:
    X: Matrix
    y: Array
    C: float = 1.0
    multiclass: str = "softmax"
    l1_ratio: float = 0

    def targets(self) -> Array:
        """Booleans, rows x logits. Two classes have one logit."""
        classes = np.unique(self.y)
        return np.asarray(self.y[:, None] == (classes[1:] if len(classes) == 2 else classes))

    @property
    def is_softmax(self) -> bool:
        return self.multiclass == "softmax" and len(np.unique(self.y)) > 2


def log_loss(margins: Array, targets: Array, softmax: bool) -> float:
    if not softmax:
        return float(np.logaddexp(0, np.where(targets, -margins, margins)).sum())
    margins = margins - margins.max(axis=1, keepdims=True)
    return float((np.log(np.exp(margins).sum(axis=1)) - margins[targets]).sum())


def objective(problems: list[Problem], fits: list[Weights]) -> float:
    """C * log loss + the penalty, in float64, summed over the fits of a case."""
    total = 0.0
    for problem, (coef, intercept) in zip(problems, fits, strict=True):
        W = np.asarray(coef, np.float64).T
        loss = log_loss(problem.X @ W + intercept, problem.targets(), problem.is_softmax)
        ratio = problem.l1_ratio
        total += problem.C * loss + float(np.sum(ratio * abs(W) + (1 - ratio) * W * W / 2))
    return total


@dataclass(frozen=True)
class Spec:
    build: Callable[[int], Labelled | list[Labelled]]  # from a seed
    first_peer: str  # where the search starts: a good guess cuts every rival's trials short
    must: float = 2
    C: float = 1.0
    multiclass: str = "softmax"
    l1_ratio: float = 0


def _mnist(_: int) -> Labelled:
    X, y = data.mnist()
    return X / 255, y


def _covertype(standardise: bool, binary: bool) -> Labelled:
    X, y = data.covertype()
    X = data.standardised(X) if standardise else X.astype(np.float64)
    return X, (y == 2).astype(np.int64) if binary else y


def golub(_: int) -> Labelled:
    # On the raw values the minimum is about 1e-6, and the peers stall 2% above it.
    X, y = data.golub()
    return data.standardised(X), y


def newsgroups_binary(longest_ngram: int) -> Labelled:
    X, y = data.newsgroups(longest_ngram)
    return X, (y >= 10).astype(np.int64)


_NEWTON_CG = "sklearn newton-cg, float32, C"
_CHOLESKY = "sklearn newton-cholesky, float64, C"
_INTELEX = "intelex lbfgs, float32, C"
_LIBLINEAR = "liblinear newton, float64, csr"

FIT = {
    "mnist-softmax": Spec(_mnist, _NEWTON_CG, 10),
    "mnist-ovr": Spec(_mnist, _LIBLINEAR, 10, multiclass="ovr"),
    "covertype-binary": Spec(lambda _: _covertype(standardise=True, binary=True), _INTELEX),
    "covertype-raw": Spec(
        lambda _: _covertype(standardise=False, binary=True), "glum irls-ls, float64, split", 5
    ),
    "covertype-softmax": Spec(lambda _: _covertype(standardise=True, binary=False), _CHOLESKY, 15),
    "a9a": Spec(lambda _: data.a9a(), "glum irls-ls, float64, split"),
    "newsgroups-binary": Spec(lambda _: newsgroups_binary(1), _LIBLINEAR, C=10),
    "newsgroups-softmax": Spec(
        lambda _: data.newsgroups(1), "sklearn newton-cg, float32, csr", 4, C=10
    ),
    "iris-softmax": Spec(lambda _: data.iris(), _CHOLESKY, 3),
}
UNSEEN = {
    "embeddings-100": Spec(lambda seed: generate.embeddings(seed, 10_000, 256, 100), _NEWTON_CG),
    "embeddings-1000": Spec(lambda seed: generate.embeddings(seed, 8_000, 96, 1000), _NEWTON_CG),
    "images-uint8": Spec(generate.images, _CHOLESKY),
    "wide-dense": Spec(generate.wide, "sklearn newton-cg, float64, C"),
    "golub": Spec(golub, _LIBLINEAR),
    "rare-dummies": Spec(generate.table, "glum irls-ls, float64, split"),
    "bigrams": Spec(lambda _: newsgroups_binary(2), _LIBLINEAR, C=10),
    "gaussian": Spec(generate.gaussian, _INTELEX),
    "tiny-fits": Spec(generate.tiny_sets, _LIBLINEAR),
}
LASSO = {
    "a9a-l1": Spec(lambda _: data.a9a(), "glum irls-cd, float64, split", l1_ratio=1),
    "newsgroups-l1": Spec(lambda _: newsgroups_binary(1), _LIBLINEAR, C=10, l1_ratio=1),
    "mnist-l1": Spec(_mnist, "cyanure auto, float32, C", 5, C=0.1, l1_ratio=1),
    "correlated-l1": Spec(generate.correlated, "glum irls-cd, float64, F", C=0.01, l1_ratio=1),
    "dummies-elastic": Spec(generate.table, "glum irls-cd, float64, split", l1_ratio=0.5),
    "tiny-l1": Spec(generate.tiny_sets, _LIBLINEAR, l1_ratio=1),
    "embeddings-l1": Spec(UNSEEN["embeddings-100"].build, "cyanure auto, float32, C", l1_ratio=1),
}
SPECS = FIT | UNSEEN | LASSO


def load(name: str, seed: int = 0) -> list[Problem]:
    """The fits that make up a case: one, except in "tiny-fits"."""
    spec = SPECS[name]
    built = spec.build(seed)
    sets = built if isinstance(built, list) else [built]
    return [Problem(X, y, spec.C, spec.multiclass, spec.l1_ratio) for X, y in sets]
