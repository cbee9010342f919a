"""What a case is given and what it returns, and how that prints as Markdown."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TypeAlias

from threadpoolctl import threadpool_info

from bench.data import Matrix
from bench.measure import CORES, Result, best_time, extra_memory

PACKAGES = [
    "logitkit",
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "glum",
    "liblinear-multicore",
    "skglm",
    "cyanure",
    "statsmodels",
    "firthmodels",
    "dask",
    "dask-ml",
    "pandas",
    "pyarrow",
]


@dataclass(frozen=True)
class Options:
    seed: int = 0
    peers: bool = True
    search: bool = False
    budget: float = 120  # seconds of search for one case, after which no further peer starts


@dataclass
class Row:
    seconds: float
    extra_bytes: int
    input_bytes: int
    must: float
    peer: str = ""
    peer_seconds: float | None = None
    peer_finished: bool = True  # if not, its time and the ratio are lower bounds
    error: float | None = None  # each group names its own measure
    correct: bool = True
    note: str = ""


Case: TypeAlias = Callable[[Options], Row]


def size(X: Matrix) -> int:
    X = X.tocsr() if hasattr(X, "tocsr") else X
    parts = (X.data, X.indices, X.indptr) if hasattr(X, "indptr") else (X,)
    return sum(part.nbytes for part in parts)


def start_row(
    call: Callable[[], Result], X: Matrix, must: float, per: int = 1
) -> tuple[Row, Result]:
    """logitkit's side of a row, and what `call` returned. Its time is divided by `per`."""
    extra = extra_memory(call)
    seconds, result = best_time(call)
    return Row(seconds / per, extra, size(X), must), result


def _processor() -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def preamble(build_info: object) -> str:
    versions = [f"Python {platform.python_version()}"]
    versions += [f"{p} {d.version}" for p in PACKAGES for d in metadata.distributions(name=p)]
    blas = [
        f"{lib['internal_api']} {lib['version']}, {lib.get('architecture', 'default')} kernels, "
        f"{lib['num_threads']} threads"
        for lib in threadpool_info()
        if lib["user_api"] == "blas" and not Path(lib["filepath"]).parent.name.startswith("scipy")
    ]
    return (
        f"- Hardware: {_processor()}, {CORES} cores, {platform.system()} {platform.machine()}\n"
        f"- Versions: {', '.join(dict.fromkeys(versions))}\n"
        f"- NumPy's BLAS: {'; '.join(dict.fromkeys(blas)) or 'unknown'}\n"
        f"- `lk.build_info()`: `{build_info}`"
    )


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def heading(group: str, error: str) -> str:
    titles = ["Problem", "Fastest peer", "Its time", "logitkit", "Ratio", "Must", error]
    return f"\n### {group}\n\n{_line(*titles, 'Extra memory / input', 'Notes')}\n" + _line(
        "---", "---", *["---:"] * 6, "---"
    )


def _quantity(value: float, units: dict[str, float]) -> str:
    unit = next((u for u in units if value >= 0.9995 * units[u]), list(units)[-1])
    return f"{float(f'{value / units[unit]:.3g}'):g} {unit}"


def _time(seconds: float) -> str:
    return _quantity(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6})


def _bytes(count: int) -> str:
    return _quantity(count, {"GB": 1e9, "MB": 1e6, "kB": 1e3})


def result_line(name: str, row: Row) -> str:
    peer_time = ratio = ""
    flags = [] if row.correct else ["**wrong result**"]
    if row.peer_seconds is not None:
        over = "" if row.peer_finished else "over "
        peer_time = over + _time(row.peer_seconds)
        ratio = f"{over}{row.peer_seconds / row.seconds:.1f}×"
        if row.peer_seconds < row.must * row.seconds:
            flags.append("**too slow**")
    return _line(
        name,
        row.peer,
        peer_time,
        _time(row.seconds),
        ratio,
        f"{row.must:g}×" if row.must else "",
        "" if row.error is None else f"{row.error:.2g}",
        f"{_bytes(row.extra_bytes) if row.extra_bytes else '–'} / {_bytes(row.input_bytes)}",
        "; ".join(filter(None, [*flags, row.note])),
    )


def skipped_line(name: str, reason: Exception) -> str:
    return _line(name, *[""] * 7, f"skipped: {reason}")
