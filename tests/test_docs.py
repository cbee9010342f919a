"""The manual's examples run, its reference is complete, and its links lead somewhere."""

import dataclasses
import inspect
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import logitkit as lk

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
GUARD = re.compile(r"^if __name__ == .__main__.:", re.MULTILINE)
PACKAGES = {"lk": lk} | {
    f"lk.{name}": getattr(lk, name) for name in lk.__all__ if inspect.ismodule(getattr(lk, name))
}


def examples(page):
    """Each Python block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + block[2]
        for block in FENCE.finditer(text)
        if block[1] == "python"
    ]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


@pytest.fixture
def reader(tmp_path, monkeypatch, tiny_mnist_files):
    """An empty folder, no screen, and a cache whose small files stand in for the downloads."""
    for name in ("mnist", "fashion-mnist"):
        (tmp_path / "cache" / name).mkdir(parents=True)
        for file, content in tiny_mnist_files.items():
            (tmp_path / "cache" / name / file).write_bytes(content)
    monkeypatch.setenv("LOGITKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("LOGITKIT_DATA", raising=False)
    # A script must find the package under test, even if that was named by a relative path.
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("MPLBACKEND", "agg")
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page):
    """A page's examples build on each other, but one with a main guard is a script of its own."""
    names = {}
    for example in examples(page):
        if GUARD.search(example):
            Path("example.py").write_text(example, "utf-8")
            subprocess.run([sys.executable, "example.py"], check=True, timeout=120)
        else:
            exec(compile(example, str(page), "exec"), names)


def spans(heading=None):
    """The code spans of the reference, or of one of its sections."""
    text = prose(ROOT / "docs" / "reference.md")
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"`([^`]+)`", text)


def parameters(function):
    return tuple(
        (one.name, one.kind.name, repr(one.default))
        for one in inspect.signature(function).parameters.values()
    )


def signatures(spans):
    """The name and parameters of each span that is written like a call."""
    calls = filter(None, (re.fullmatch(r"([\w.]+)\((.*)\)", span) for span in spans))
    return {(call[1], parameters(eval(f"lambda {call[2]}: None"))) for call in calls}


def assert_members_are_listed(objects, spans):
    """Every method with its parameters and no other, and every attribute of the instances."""
    methods, attributes = set(), set()
    for one in objects:
        for name in dir(one):
            member = inspect.getattr_static(one, name)
            if name.startswith("_"):
                continue
            if inspect.isfunction(member):
                methods.add((name, parameters(getattr(one, name))))
            elif name.endswith("_") or not hasattr(one, "get_params"):
                attributes.add(name)
    assert signatures(span for span in spans if not span.startswith("lk.")) == methods
    assert not attributes - set(spans)


def test_the_reference_has_every_public_name_and_no_other():
    public = {
        f"{prefix}.{name}": getattr(package, name)
        for prefix, package in PACKAGES.items()
        for name in package.__all__
        if f"{prefix}.{name}" not in PACKAGES
    }
    listed = [span for span in spans() if span.startswith("lk.")]
    assert {span.partition("(")[0] for span in listed} == {*public, "lk.__version__"}
    assert signatures(listed) == {
        (name, parameters(one))
        for name, one in public.items()
        if inspect.isfunction(one) or hasattr(one, "fit")
    }


@pytest.mark.filterwarnings("ignore::logitkit.GridEdgeWarning")
def test_the_reference_has_every_member():
    import pandas as pd

    X, y = lk.datasets.load_iris()
    X, y = pd.DataFrame(X[50:], columns=lk.datasets.IRIS_FEATURES), y[50:]
    kinds = [getattr(lk, name) for name in lk.__all__ if hasattr(getattr(lk, name), "fit")]
    assert_members_are_listed([kind().fit(X, y) for kind in kinds], spans("Estimators"))
    assert_members_are_listed([lk.logistic_path(X, y, Cs=2)], spans("LogisticPath"))
    summary = lk.LogisticRegression(C=float("inf")).fit(X, y).summary(X, y)
    assert_members_are_listed([summary], spans("Summary"))
    assert {field.name for field in dataclasses.fields(lk.recipes.Result)} <= set(spans("recipes"))


def test_the_reference_has_every_variable_and_extra():
    source = "".join(file.read_text("utf-8") for file in Path(lk.__file__).parent.rglob("*.py"))
    variables = set(re.findall(r'environ\.get\("(\w+)"', source))
    assert variables
    assert not variables - set(spans("Environment variables"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert not set(project["optional-dependencies"]) - set(spans("Extras"))


def anchors(page):
    """GitHub's names for the headings; it numbers those that repeat."""
    found = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        found.append(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
    return {*found, *(f"{name}-{i}" for name in found for i in range(1, found.count(name)))}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    links = re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"^\[.+\]: (\S+)", text, re.MULTILINE)
    broken = []
    for link in links:
        if re.match(r"[a-z]+:", link):
            continue
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken
