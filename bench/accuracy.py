"""`python -m bench.accuracy`: default fits on seeded awkward problems, against a Newton solve."""

import warnings

import numpy as np

import logitkit as lk
from tests.reference import Ridge, awkward_problem

# Seeds that no test uses, the most cells, and the most unknowns.
SETS = [(range(10_000, 11_500), 2e4, 200), (range(20_000, 20_500), 4e5, 700)]


def gap(seed: int, cells: float, unknowns: int) -> tuple[float, bool]:
    X, y, C = awkward_problem(seed, cells, unknowns)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = lk.LogisticRegression(C=C).fit(X, y)
    with np.errstate(all="ignore"):
        return Ridge(X, y, C).gap(model.coef_, model.intercept_, from_zero=False), bool(caught)


def main() -> None:
    print("| Cells, at most | Unknowns, at most | Problems | Over 1e-7 | Warned | Worst gap |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: |")
    for seeds, cells, unknowns in SETS:
        gaps, warned = np.array([gap(seed, cells, unknowns) for seed in seeds]).T
        counts = f"{len(seeds):,} | {np.count_nonzero(~(gaps <= 1e-7))} | {int(warned.sum())}"
        print(f"| {int(cells):,} | {unknowns} | {counts} | {gaps.max():.1e} |", flush=True)


if __name__ == "__main__":
    main()
