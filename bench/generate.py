"""Seeded inputs that resemble what users bring. Seeds other than 0 also change the shapes."""

import numpy as np
from scipy import sparse

from bench.data import Array, Labelled, cached


def jitter(seed: int, *sizes: int) -> list[int]:
    factors = np.random.default_rng(seed).uniform(0.8, 1.2, len(sizes))
    return [round(size * f) if seed else size for size, f in zip(sizes, factors, strict=True)]


def draw_binary(rng: np.random.Generator, margins: Array) -> Array:
    return (margins + rng.logistic(size=len(margins)) > 0).astype(np.int64)


@cached
def embeddings(seed: int, rows: int, columns: int, classes: int) -> Labelled:
    """A rotated power-law spectrum with a non-zero mean; classes overlap within families."""
    rng = np.random.default_rng(seed)
    rows, columns = jitter(seed, rows, columns)
    y = rng.permutation(rows) % classes
    families = rng.normal(size=(classes // 10, columns))
    centres = families[np.arange(classes) // 10] + rng.normal(size=(classes, columns))
    X = centres[y] * (2.6 / np.sqrt(columns)) + rng.normal(size=(rows, columns))
    X *= 3 * np.arange(1, columns + 1) ** -0.6
    rotation = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    return (X @ rotation + rng.normal(0.2, 0.3, columns)).astype(np.float32), y


@cached
def images(seed: int) -> Labelled:
    """Grey uint8 pictures with the 1/f spectrum of photographs and hardly a zero pixel."""
    rng = np.random.default_rng(seed)
    rows, side = jitter(seed, 15_000, 16)
    y = rng.integers(6, size=rows)
    noise = rng.normal(size=(rows, side, side)) + 0.12 * rng.normal(size=(6, side, side))[y]
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    X = np.fft.irfft2(np.fft.rfft2(noise) / (frequency + 1 / side), s=(side, side))
    return np.clip(120 + 50 * X / X.std(), 0, 255).astype(np.uint8).reshape(rows, -1), y


@cached
def wide(seed: int) -> Labelled:
    """Log expression levels: far more genes than samples, driven by a few shared factors."""
    rng = np.random.default_rng(seed)
    rows, columns = jitter(seed, 600, 15_000)
    y = rng.integers(5, size=rows)
    factors = rng.normal(size=(rows, 30)) + 0.5 * rng.normal(size=(5, 30))[y]
    loadings = rng.normal(size=(30, columns)) / np.arange(2, 32)[:, None]
    noise = rng.normal(size=(rows, columns)) * rng.lognormal(-0.7, 0.4, columns)
    return factors @ loadings + noise + rng.normal(6, 2, columns), y


@cached
def table(seed: int) -> Labelled:
    """Unscaled ages, years, incomes and counts beside dummies, some set in only a few rows."""
    rng = np.random.default_rng(seed)
    rows, *levels = jitter(seed, 400_000, 5, 25, 60)
    numbers = np.column_stack(
        [
            rng.integers(18, 90, rows),
            rng.integers(2005, 2025, rows),
            rng.lognormal(10.5, 0.8, rows),
            rng.poisson(2, rows),
            rng.beta(2, 5, rows),
            rng.exponential(300, rows),
        ]
    )
    blocks = [numbers]
    margins = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0) @ rng.normal(0, 0.5, 6) - 2
    for count in levels:
        shares = np.arange(1, count + 1) ** -2.5
        codes = rng.choice(count, rows, p=shares / shares.sum())
        blocks.append(codes[:, None] == np.arange(count))
        effects = rng.normal(size=count)
        margins += effects[codes] - effects[0]
    return np.hstack(blocks), draw_binary(rng, margins)


@cached
def gaussian(seed: int) -> Labelled:
    """So well conditioned that any solver needs few passes, and set-up costs show."""
    rng = np.random.default_rng(seed)
    rows, columns = jitter(seed, 300_000, 200)
    X = rng.normal(size=(rows, columns))
    return X, draw_binary(rng, X @ rng.normal(0, 2 / np.sqrt(columns), columns))


@cached
def correlated(seed: int) -> Labelled:
    """A tall dense set whose neighbouring columns are alike, and a fifth of which matter."""
    rng = np.random.default_rng(seed)
    rows, columns = jitter(seed, 60_000, 250)
    X = rng.normal(size=(rows, columns))
    for column in range(1, columns):
        X[:, column] = 0.6 * X[:, column - 1] + 0.8 * X[:, column]
    effects = rng.laplace(0, 0.25, columns) * (rng.random(columns) < 0.2)
    return X, draw_binary(rng, X @ effects - 0.5)


def tiny_sets(seed: int) -> list[Labelled]:
    """A thousand small binary sets, as in a bootstrap or a model for each customer."""
    rng = np.random.default_rng(seed)
    sets = []
    for _ in range(1000):
        rows, columns = rng.integers(60, 300), rng.integers(3, 13)
        Z = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
        X = Z * rng.lognormal(0, 1, columns) + rng.normal(0, 2, columns)
        sets.append((X, draw_binary(rng, Z @ rng.normal(0, 0.6, columns))))
    return sets


def plain(seed: int, storage: str, rows: int, columns: int, classes: int) -> Labelled:
    """Noise with learnable labels. `storage` is a dtype or "csr" (float64, mostly zeros)."""
    rng = np.random.default_rng(seed)
    if storage == "csr":
        X = sparse.random(rows, columns, min(0.1, 50 / columns), "csr", rng=rng)
    elif storage == "uint8":
        X = rng.integers(256, size=(rows, columns), dtype=np.uint8)
    else:
        X = rng.standard_normal((rows, columns), np.dtype(storage))
    ranks = (X @ rng.standard_normal(columns, np.float32)).argsort().argsort()
    return X, ranks * classes // rows


def _draw_classes(rng: np.random.Generator, scores: Array) -> Array:
    return np.asarray((scores + rng.gumbel(size=scores.shape)).argmax(axis=1))


def factors(
    seed: int, rows: int, columns: int, classes: int, dtype: str = "float64", part: int = 0
) -> Labelled:
    """Columns of unlike scale and mean that share a few factors. Each `part` has other rows.

    Whole numbers are the same values, spread out and rounded; booleans are their upper tails.
    """
    model, rng = np.random.default_rng(seed), np.random.default_rng([seed, part + 1])
    loadings = model.normal(size=(6, columns)).astype(np.float32) / 2
    Z = rng.standard_normal((rows, columns), np.float32)
    Z += rng.standard_normal((rows, 6), np.float32) @ loadings
    effects = model.laplace(0, 0.6 / np.sqrt(columns), (columns, classes)).astype(np.float32)
    y = _draw_classes(rng, Z @ effects + model.normal(0, 0.5, classes))
    X = Z * model.lognormal(0, 0.5, columns).astype(np.float32) + model.normal(size=columns)
    if dtype == "bool":
        return model.uniform(0, 2, columns) < Z, y
    return (X if dtype[0] == "f" else np.clip(40 + 8 * X, 0, 255)).astype(dtype), y


def documents(seed: int, rows: int, words: int, classes: int, part: int = 0) -> Labelled:
    """CSR rows of unit length, with about fifty words each of Zipf's frequencies."""
    model, rng = np.random.default_rng(seed), np.random.default_rng([seed, part + 1])
    pointers = np.append(0, rng.integers(10, 100, rows).cumsum()).astype(np.int32)
    indices = (words ** rng.random(pointers[-1])).astype(np.int32) - 1
    X = sparse.csr_matrix((np.log(2.0 + indices), indices, pointers), (rows, words))
    X.sum_duplicates()
    X.data /= np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])).repeat(np.diff(X.indptr))
    return X, _draw_classes(rng, X @ model.laplace(0, 2, (words, classes)))
