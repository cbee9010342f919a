"""Races logitkit against its peers. Run `python -m bench --help` in the repository's root."""

import os

# These pin OpenBLAS to slower kernels. It reads them once, so they go before NumPy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
if os.environ.get("LOGITKIT_ISA") == "avx2":
    # Like against like: on an AVX-512 machine, hold NumPy to AVX2 as well.
    os.environ["OPENBLAS_CORETYPE"] = "Haswell"
