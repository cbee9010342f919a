"""Opening what users name, and writing a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | IO[bytes]


def name_of(source: Source) -> str:
    return str(getattr(source, "name", "the stream") if hasattr(source, "read") else source)


def binary(source: Any, *, writing: bool = False) -> AbstractContextManager[IO[bytes]]:
    """A path is opened, and closed again. A file is left to its owner."""
    if hasattr(source, "encoding"):
        raise TypeError('A file must be opened in binary mode, as by open(path, "rb") or "wb"')
    if hasattr(source, "read"):
        return nullcontext(source)
    return replacing(source) if writing else open(source, "rb")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is written. A link or a device stays one."""
    target = Path(path)
    if target.exists() and not target.is_file():
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    # Beside the target, because a rename is atomic only within one file system.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
        partial = Path(folder, target.name)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
