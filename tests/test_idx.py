import gzip
import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from logitkit.io import read_idx

TYPE_CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def header(*shape, code=8):
    return bytes([0, 0, code, len(shape)]) + struct.pack(f">{len(shape)}I", *shape)


GOOD = header(2, 2, 3) + bytes(range(12))
PACKED = gzip.compress(GOOD, mtime=0)


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    path = tmp_path_factory.mktemp("idx") / "sample.idx"

    def write(content):
        path.write_bytes(content)
        return path

    return write


def test_images_come_one_a_row_unless_asked_otherwise(write):
    assert read_idx(write(GOOD)).tolist() == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]]
    assert read_idx(write(GOOD), flatten=False).shape == (2, 2, 3)
    assert read_idx(write(header(0, 28, 28))).shape == (0, 784)


def test_values_are_big_endian(write):
    assert read_idx(write(header(2, code=11) + b"\x01\x02\xff\xfe")).tolist() == [258, -2]


@quick
@given(
    values=arrays.arrays(
        st.sampled_from(list(TYPE_CODES)), arrays.array_shapes(max_dims=4, min_side=0, max_side=4)
    ),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_any_array_comes_back_native_and_writable(write, values, pack):
    body = values.astype(values.dtype.newbyteorder(">")).tobytes()
    content = header(*values.shape, code=TYPE_CODES[values.dtype.name]) + body
    result = read_idx(write(pack(content)), flatten=False)
    assert_array_equal(result, values, strict=True)
    assert result.flags.writeable


def test_an_unpacked_file_may_still_be_named_gz(tmp_path):
    path = tmp_path / "labels.gz"
    path.write_bytes(header(3) + b"\7\2\1")
    assert read_idx(str(path)).tolist() == [7, 2, 1]


BAD_FILES = {
    "empty": (b"", "empty"),
    "html": (b"<!DOCTYPE html><title>404</title>", "web page"),
    "packed html": (gzip.compress(b"\n  <html>Forbidden</html>"), "web page"),
    "csv": (b"label,pixel0\n5,0\n", "not an IDX file.*label,pixel0"),
    "unknown type": (header(1, code=10) + b"\0", "not an IDX file"),
    "no dimensions": (header() + b"\0", "not an IDX file"),
    "short header": (GOOD[:9], "inside its header"),
    "short body": (GOOD[:-1], "promises 12 bytes.*cut off after 11"),
    "trailing bytes": (GOOD + b"\n", "goes on after"),
    "packed trailing bytes": (gzip.compress(GOOD + b"\0"), "goes on after"),
    "bytes after the gzip data": (PACKED + b"junk", "gzip"),
    "wrong crc": (PACKED[:-8] + bytes(4) + PACKED[-4:], "gzip"),
    "garbled gzip": (PACKED[:10] + b"\xff" * 30, "gzip"),
    "absurd shape": (header(2**32 - 1, 2**32 - 1, 2**32 - 1), "above the limit"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(write, content, cause):
    with pytest.raises(ValueError, match=f"sample.idx: .*{cause}"):
        read_idx(write(content))


@pytest.mark.parametrize("content", [GOOD, PACKED], ids=["plain", "packed"])
def test_a_file_cut_off_anywhere_is_refused(write, content):
    for length in range(len(content)):
        with pytest.raises(ValueError, match=r"sample\.idx"):
            read_idx(write(content[:length]))


@pytest.mark.parametrize("flaw", ["promises 2 GB", "unpacks to far more"])
def test_a_false_header_causes_no_large_allocation(write, flaw):
    if flaw == "promises 2 GB":
        path = write(header(2_000_000, 1000) + bytes(100))
    else:
        path = write(gzip.compress(header(10) + bytes(30_000_000), compresslevel=1))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="promises"):
            read_idx(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10_000_000


def test_the_size_limit_can_be_set(write):
    assert read_idx(write(GOOD), max_bytes=12).size == 12
    with pytest.raises(ValueError, match="max_bytes"):
        read_idx(write(GOOD), max_bytes=11)
