"""A file's bytes: unpacked, within a limit, and with its name on every error."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from logitkit._extras import require
from logitkit._files import Source, binary, name_of

MAX_BYTES = 2**33
_CHUNK_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_NARROW_FIRST = {"utf_8": 0, "utf_16": 0, "cp1252": 1}
_WIDE_FIRST = {"utf_8": 3, "cp1252": 3}


@contextmanager
def named_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name_of(source)}: {error}") from None


@contextmanager
def unpacked(source: Source) -> Iterator[IO[bytes]]:
    """The content of a plain, gzip, bzip2, xz or zip file, told apart by its first bytes."""
    with ExitStack() as stack:
        file = stack.enter_context(binary(source))
        if not file.seekable():
            file = io.BytesIO(read_all(file, MAX_BYTES))
        start = file.read(10)
        file.seek(-len(start), io.SEEK_CUR)
        formats: dict[str, tuple[bool, Any]] = {
            "gzip": (start.startswith(b"\x1f\x8b"), gzip.open),
            "bzip2": (start.startswith(b"BZh") and start.endswith(b"1AY&SY"), bz2.open),
            "xz": (start.startswith(b"\xfd7zXZ"), lzma.open),
            "zip": (start.startswith(b"PK\3\4"), _only_member),
        }
        kind = next((kind for kind, (found, _) in formats.items() if found), None)
        if kind is None:
            yield file
            return
        try:
            yield stack.enter_context(formats[kind][1](file))
        except (
            *(EOFError, OSError, RuntimeError),
            *(zlib.error, lzma.LZMAError, zipfile.BadZipFile),
        ) as error:
            raise ValueError(f"the {kind} data is cut off or damaged ({error})") from None


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise ValueError("this is a workbook or a document; save the sheet as CSV")
    if len(names) != 1:
        raise ValueError(f"the zip archive holds {len(names)} files, not one; unpack it first")
    return archive.open(names[0])


def read_all(stream: IO[bytes], max_bytes: int) -> bytes:
    too_large = ValueError(f"it is larger than the limit of {max_bytes:,} bytes (max_bytes)")
    if isinstance(stream, io.BufferedReader | io.BytesIO) and stream.seekable():
        start = stream.tell()
        size = stream.seek(0, io.SEEK_END) - start
        stream.seek(start)
        if size > max_bytes:
            raise too_large
        return stream.read(size)
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        if content.tell() + content.write(chunk) > max_bytes:
            raise too_large
    return content.getvalue()


def read_bytes(source: Source, max_bytes: int) -> bytes:
    with unpacked(source) as stream:
        content = read_all(stream, max_bytes)
    if not content:
        raise ValueError("the file is empty")
    return content


def as_utf8(content: bytes, encoding: str | None = None) -> bytes:
    """Without a byte-order mark."""
    require("tables", "decoding text needs charset-normalizer", "charset_normalizer")
    from charset_normalizer import from_bytes

    choices = [encoding] if encoding else _ENCODINGS
    found = from_bytes(content, cp_isolation=choices, threshold=10, preemptive_behaviour=False)
    if not found:
        raise ValueError(
            f"it is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. If it is text, name "
            "its encoding with encoding= (--encoding)"
        )
    # Its ranking distrusts symbols, but bytes that are valid UTF-8 are hardly ever anything else.
    ranks = _WIDE_FIRST if content.count(0, 0, 99) > 9 else _NARROW_FIRST
    best = min(found, key=lambda match: ranks.get(match.encoding, 2))
    return content if best.encoding == "utf_8" and not best.bom else str(best).encode()
