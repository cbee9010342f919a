"""Draws docs/speed.png from the tables in docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
SHOWN = {
    "mnist-ovr": "MNIST, one-vs-rest",
    "mnist-softmax": "MNIST, softmax",
    "embeddings-100": "Embeddings, 100 classes",
    "dask-ml-gaussian": "3 GB on a Dask cluster",
    "train-covertype": "Covertype, from CSV to a model",
    "iris-softmax": "Iris",
    "newsgroups-softmax": "Newsgroups, 20 classes",
    "summary-covertype-glum": "Covertype, standard errors",
    "path-newsgroups": "Newsgroups, L1 path",
    "a9a-l1": "a9a, L1",
    "covertype-binary": "Covertype, binary",
    "path-golub": "Golub, L1 path",
    "newsgroups-binary": "Newsgroups, binary",
    "gaussian": "Dense noise, binary",
    "path-tiny": "A tiny L1 path",
}
_NAMES = {"sklearn": "scikit-learn", "liblinear": "LIBLINEAR"}


def first_result(text: str, case: str) -> tuple[float, str]:
    """The ratio and the peer's name."""
    row = re.search(rf"^\| {case} \| ([\w-]+)[^|]*\|[^|]*\|[^|]*\| ([\d.]+)×", text, re.MULTILINE)
    if not row:
        raise LookupError(f"docs/benchmarks.md has no ratio for {case}")
    return float(row[2]), _NAMES.get(row[1], row[1])


def main() -> None:
    text = (DOCS / "benchmarks.md").read_text("utf-8")
    ratios, peers, titles = zip(
        *sorted((*first_result(text, case), title) for case, title in SHOWN.items()), strict=True
    )
    figure = Figure((7.5, 4.2), layout="constrained")
    ax = figure.subplots()
    colours = ["#2a6f97" if ratio >= 1 else "#b5523b" for ratio in ratios]
    bars = ax.barh(titles, [ratio - 1 for ratio in ratios], 0.7, left=1, color=colours)
    for bar, ratio, peer in zip(bars, ratios, peers, strict=True):
        at = max(ratio, 1), bar.get_y() + bar.get_height() / 2
        ax.annotate(f"{ratio:g}× {peer}", at, (4, 0), textcoords="offset points", va="center")
    ax.set(xscale="log", xlim=(0.4, 200), xlabel="The fastest peer's time over logitkit's")
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    ax.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    ax.axvline(1, color="black", linewidth=0.8)
    ax.minorticks_off()
    ax.margins(y=0.01)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(left=False)
    figure.savefig(DOCS / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
