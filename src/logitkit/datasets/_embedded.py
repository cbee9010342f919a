"""The two small sets that ship in the package. data/CREDITS.txt has their authors and licence."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

IRIS_FEATURES = ("sepal length", "sepal width", "petal length", "petal width")
IRIS_SPECIES = ("setosa", "versicolor", "virginica")

_DATA = Path(__file__).parent / "data"


def load_iris() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return Fisher's 150 irises, sorted by species: X in centimetres, and y.

    `IRIS_FEATURES` names the four columns, and `IRIS_SPECIES` the labels 0, 1 and 2.
    """
    table = np.loadtxt(_DATA / "iris.csv", delimiter=",", skiprows=1)
    return table[:, :-1].copy(), table[:, -1].astype(np.int64)


def load_digits() -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return 1,797 handwritten digits: X, one 8x8 image a row with pixels from 0 to 16, and y."""
    table = np.loadtxt(_DATA / "digits.csv.gz", delimiter=",", dtype=np.uint8)
    return table[:, :-1].copy(), table[:, -1].astype(np.int64)
