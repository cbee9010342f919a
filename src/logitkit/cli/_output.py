"""What the commands print and write."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from logitkit import _words

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"\s*[-+]?([0-9]++([.,][0-9]*+)?|\.[0-9]+)([eE][-+]?[0-9]+)? *")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def say(*lines: str) -> None:
    for line in lines:
        print(_words.printable(line))


def tell(kind: str, message: object) -> None:
    """One line on standard error."""
    line = _words.printable(" ".join(str(message).splitlines()))
    print(f"logitkit: {kind}: {line}", file=sys.stderr)


def sentence(note: str) -> str:
    return f"{note[:1].upper()}{note[1:]}."


def csv_cell(text: str) -> str:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe leads it."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if not text or _NEEDS_QUOTES.search(text) else text


def write_csv(lines: Iterable[str]) -> None:
    """In UTF-8, whatever the locale."""
    sys.stdout.flush()
    for text in lines:
        sys.stdout.buffer.write(text.encode())


def check_writable(path: Path, what: str, inputs: Iterable[str | None] = ()) -> None:
    """Raise now whatever would stop the file from being saved after training."""
    if path.is_dir():
        problem = "it is a folder"
    elif not path.parent.is_dir():
        problem = f"there is no folder {path.parent}"
    elif not os.access(path if path.exists() else path.parent, os.W_OK):
        problem = "permission denied"
    elif path.exists() and any(os.path.exists(i) and path.samefile(i) for i in inputs if i):
        problem = "it would overwrite the data"
    else:
        return
    raise ValueError(f"cannot save the {what} as {path}: {problem}")
