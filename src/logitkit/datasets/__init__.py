"""Data sets: iris and 8x8 digits are embedded; MNIST and Fashion-MNIST are read or downloaded."""

from logitkit.datasets._embedded import IRIS_FEATURES, IRIS_SPECIES, load_digits, load_iris
from logitkit.datasets._mnist import load_fashion_mnist, load_mnist

__all__ = [
    "IRIS_FEATURES",
    "IRIS_SPECIES",
    "load_digits",
    "load_fashion_mnist",
    "load_iris",
    "load_mnist",
]
