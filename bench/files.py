"""The `files` group: whole commands against whole scripts, the LIBSVM reader, and the import."""

import gzip
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import logitkit as lk
from bench import data
from bench.measure import best_time
from bench.problems import Problem, objective
from bench.report import Case, Options, Row, start_row

_SCRIPT = """
import pickle, sys
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
X = pd.read_csv(sys.argv[1])
y = X.pop(X.columns[-1])
X = StandardScaler(copy=False).fit_transform(X.to_numpy("{dtype}"))
model = LogisticRegression(solver="{solver}", tol={tol}, max_iter=10_000).fit(X, y)
with open(sys.argv[2], "wb") as file:
    pickle.dump(model, file)
"""
_TOLERANCES = [step * 10.0**power for power in range(-2, -9, -1) for step in (5, 2, 1)]


def _python(*arguments: Any) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _write_covertype(path: Path, binary: bool, _: int) -> None:
    text = gzip.decompress(data.locate("covertype/covtype.csv.gz").read_bytes())
    for label in b"34567" * binary:
        text = text.replace(b",%c\n" % label, b",1\n")
    path.write_bytes(text)


def _write_measurements(path: Path, binary: bool, seed: int) -> None:
    """Correlated decimals."""
    import pandas as pd

    random = np.random.default_rng(seed)
    n, p = 300_000 + 31_000 * seed, 30 + seed
    X = random.normal(size=(n, p)) @ (np.eye(p) + random.normal(size=(p, p)) / 4)
    scores = X @ random.normal(size=(p, 2 if binary else 4)) / 8
    labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    pd.DataFrame(X.round(4)).add_prefix("m").assign(label=labels).to_csv(path, index=False)


def race_command(
    write: Any, binary: bool, settings: list[tuple[str, str, float]], options: Options
) -> Row:
    """Each of the peer's `settings` is a solver, a dtype and the tolerance to start from."""
    with tempfile.TemporaryDirectory() as folder:
        table, ours, theirs = (Path(folder, name) for name in ("a.csv", "a.npz", "a.pickle"))
        write(table, binary, options.seed)
        train = partial(_python, "-m", "logitkit", "train", table, "--target", -1, "-o", ours)
        row = Row(best_time(train, least=3)[0], 0, table.stat().st_size, must=2)
        if not options.peers:
            return row
        cells = np.loadtxt(table, delimiter=",", skiprows=1)
        X, model = cells[:, :-1], lk.load(ours)
        case = [Problem(data.standardised(X), cells[:, -1].astype(int))]
        value = objective(
            case, [(model.coef_ * X.std(0), model.intercept_ + model.coef_ @ X.mean(0))]
        )
        for solver, dtype, loosest in settings:
            for tol in (tol for tol in _TOLERANCES if tol <= loosest):
                script = _SCRIPT.format(solver=solver, dtype=dtype, tol=tol)
                seconds = best_time(partial(_python, "-c", script, table, theirs))[0]
                if seconds > (row.peer_seconds or np.inf):
                    break
                peer = pickle.loads(theirs.read_bytes())
                excess = objective(case, [(peer.coef_, peer.intercept_)]) / value - 1
                row.correct &= excess > -1e-6
                if excess < 1e-6:
                    row.peer = f"pandas, scikit-learn {solver}, {dtype}, tol {tol:g}"
                    row.peer_seconds, row.error = seconds, abs(excess)
                    break
    return row


def race_libsvm(form: str, options: Options) -> Row:
    """100 MB of values in the given `form`."""
    from sklearn.datasets import load_svmlight_file

    random = np.random.default_rng(options.seed)
    width, per_row = 50_000 + 9000 * options.seed, 60 + 7 * options.seed
    X = sparse.random(5000, width, per_row / width, "lil", rng=random)
    lines = (
        " ".join(
            [
                f"{2 * (at % 2) - 1}",
                *(f"{j + 1}:{form.format(v)}" for j, v in zip(*row, strict=True)),
            ]
        )
        for at, row in enumerate(zip(X.rows, X.data, strict=True))
    )
    block = "\n".join(lines).encode() + b"\n"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.svm")
        path.write_bytes(block * -(-(10**8) // len(block)))
        row, (X, y) = start_row(partial(lk.io.read_libsvm, path), np.empty(0), must=5)
        row.input_bytes, row.note = path.stat().st_size, f"{X.nnz:,} values"
        if options.peers:
            row.peer = "load_svmlight_file"
            row.peer_seconds, theirs = best_time(partial(load_svmlight_file, path))
            row.error = float(abs(X - theirs[0]).max() + abs(y - theirs[1]).max())
            row.correct = row.error == 0
    return row


def time_import(_: Options) -> Row:
    """In a new process that has imported NumPy, from compiled bytecode."""
    script = "import numpy, time; t = time.time(); import logitkit; print(time.time() - t)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(20))
    return Row(
        seconds,
        0,
        0,
        must=0,
        note="beyond NumPy; the bar is 30 ms" + " **too slow**" * (seconds > 0.03),
    )


_EVERY = [
    ("newton-cholesky", "float64", 1e-3),
    ("newton-cholesky", "float32", 1e-3),
    ("lbfgs", "float32", 1e-3),
    ("newton-cg", "float32", 1e-3),
]
CASES: dict[str, Case] = {
    # The `fit` group's search found that no other solver gets there sooner.
    "train-covertype": partial(
        race_command, _write_covertype, False, [("newton-cholesky", "float64", 2e-6)]
    ),
    "train-covertype-binary": partial(race_command, _write_covertype, True, _EVERY),
    "train-measurements": partial(race_command, _write_measurements, False, _EVERY),
    "train-measurements-binary": partial(race_command, _write_measurements, True, _EVERY),
    "libsvm-17-digits": partial(race_libsvm, "{!r}"),
    "libsvm-6-digits": partial(race_libsvm, "{:.6g}"),
    "libsvm-ones": partial(race_libsvm, "1"),
    "import": time_import,
}
