"""Race logitkit against its peers and print the results as Markdown."""

import argparse
import sys

import logitkit as lk
from bench import (
    descent,
    files,
    fit,
    frames,
    inference,
    paths,
    predict,
    recipes,
    report,
    scale,
    schemes,
    sweep,
)
from bench.data import MissingDataError

# The title of each group's error column, and its cases.
GROUPS = {
    "recipes": ("Weights differ by", recipes.CASES),
    "descent": ("Weights differ by", descent.CASES),
    "fit": ("Gap to optimum", fit.FIT),
    "predict": ("Outputs differ by", predict.CASES),
    "unseen": ("Gap to optimum", fit.UNSEEN),
    "lasso": ("Gap to optimum", fit.LASSO),
    "paths": ("Worst gap", paths.PATHS),
    "cv": ("Gap to optimum", paths.CV),
    "frames": ("Outputs differ by", frames.CASES),
    "files": ("Outputs differ by", files.CASES),
    "inference": ("Errors differ by", inference.CASES),
    "schemes": ("Test error", schemes.CASES),
    "scale": ("Gap to optimum", scale.CASES),
    "sweep": ("Gap or difference", sweep.CASES),
}


def _select(words: list[str]) -> dict[str, list[str]]:
    """The names of the chosen cases, by group. A whole name means that group or case alone."""
    whole = {*GROUPS, *(name for _, cases in GROUPS.values() for name in cases)}
    chosen: dict[str, list[str]] = {}
    for group, (_, cases) in GROUPS.items():
        for name in cases:
            if not words or any(w in (group, name) if w in whole else w in name for w in words):
                chosen.setdefault(group, []).append(name)
    return chosen


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", metavar="NAME", help=f"{', '.join(GROUPS)}, or part of a case's name")
    add("--list", action="store_true", help="only name the cases")
    add("--seed", type=int, default=0, help="other draws and shapes for generated inputs")
    add("--budget", type=float, default=120, help="seconds of search for each case (default: 120)")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--no-peers", action="store_true", help="time logitkit alone")
    mode("--search", action="store_true", help="find the fastest peers again (slow)")
    args = parser.parse_args()
    if unknown := [word for word in args.words if not _select([word])]:
        parser.error(f"no case matches {', '.join(unknown)}; see --list")
    chosen = _select(args.words)
    if args.list:
        print("\n".join(f"{group}: {name}" for group in chosen for name in chosen[group]))
        return 0

    options = report.Options(args.seed, not args.no_peers, args.search, args.budget)
    print(report.preamble(lk.build_info()))
    correct = True
    for group, names in chosen.items():
        error_title, cases = GROUPS[group]
        print(report.heading(group, error_title), flush=True)
        for name in names:
            try:
                row = cases[name](options)
            except (MissingDataError, ModuleNotFoundError) as reason:
                print(report.skipped_line(name, reason), flush=True)
                continue
            correct &= row.correct
            print(report.result_line(name, row), flush=True)
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main())
