# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False
"""Typed loops over NumPy buffers. The Python side has checked every shape and index."""

include "basics.pxi"
include "workers.pxi"
include "matrix.pxi"
include "packing.pxi"
include "blocks.pxi"
include "gradient.pxi"
include "prediction.pxi"
include "descent.pxi"
include "gram.pxi"
include "cholesky.pxi"
include "vectors.pxi"
include "history.pxi"
