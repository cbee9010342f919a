"""Readers for data files. Each gives what `fit` takes."""

from logitkit.io._idx import read_idx
from logitkit.io._libsvm import read_libsvm
from logitkit.io._table import read_table

__all__ = ["read_idx", "read_libsvm", "read_table"]
