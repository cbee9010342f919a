"""Readers for data files. Each gives what `fit` takes."""

from logitkit.io._idx import read_idx

__all__ = ["read_idx"]
