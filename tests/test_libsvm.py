import bz2
import gzip
import io
import lzma
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import logitkit as lk
from logitkit.io import _libsvm

CLEAN = b"1 1:0.5 3:-2\n-1 2:1e3\n1\n"
CELLS = [[0.5, 0, -2], [0, 1000, 0], [0, 0, 0]]


def read(text, **options):
    return lk.io.read_libsvm(io.BytesIO(text), **options)


def assert_same(ours, theirs):
    assert ours[0].shape == theirs[0].shape
    assert (ours[0] != theirs[0]).nnz == 0
    assert_array_equal(ours[1], theirs[1])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b" ", b" \t ").replace(b"\n", b" \n\n  "),
        CLEAN.decode().encode("utf-8-sig"),
        CLEAN.decode().encode("utf-16"),
        "# café: 1:2\n+1.0 qid:7 3:-2 1:.5# 4:4\n-1 qid:7 2:1000.\n1 # x\n".encode(),
        b"1 0:0.5 2:-2\n-1 1:1e3\n1\n",
        gzip.compress(CLEAN, mtime=0),
        bz2.compress(CLEAN),
        lzma.compress(CLEAN),
    ],
)
def test_spellings(text):
    X, y = read(text)
    assert_array_equal(X.toarray(), CELLS)
    assert y.tolist() == [1, -1, 1]
    assert y.dtype == np.int64


@pytest.mark.parametrize("piece", [1, 100, 2**21])
@pytest.mark.parametrize("zero_based", [False, True])
def test_against_scikit_learn(piece, zero_based, monkeypatch):
    monkeypatch.setattr(_libsvm, "_PIECE_BYTES", piece)
    X, file = sparse.random(2000, 50, 0.1, "csr", random_state=0), io.BytesIO()
    rows = np.arange(2000)
    dump_svmlight_file(X, rows / 8, file, zero_based=zero_based, comment="a: b", query_id=rows // 9)
    assert_same(read(file.getvalue()), load_svmlight_file(io.BytesIO(file.getvalue())))


@pytest.mark.parametrize("name", ["a9a.gz", "a9a.t.gz", "heart_scale", "agaricus.txt.train.gz"])
def test_public_files(name, shared_data):
    path = shared_data / "libsvm" / name
    assert_same(lk.io.read_libsvm(path), load_svmlight_file(path))


def assert_read_as_python_does(tokens):
    X = read("".join(f"0 1:{token}\n" for token in tokens).encode())[0]
    assert [struct.pack("d", value) for value in X.data] == [
        struct.pack("d", float(t)) for t in tokens
    ]


@pytest.mark.parametrize("form", ["%r", "%.16g", "%.18e", "%.25e", "%.6f", "%.30f"])
def test_every_bit_of_a_number(form):
    random = np.random.default_rng(0)
    values = random.normal(size=20_000) * 10.0 ** random.integers(-110, 110, 20_000)
    assert_read_as_python_does(
        [form % value for value in [*values.tolist(), *random.random(20_000).tolist()]]
    )


def test_numbers_at_the_edges():
    ties = [str(2**53 + k) for k in range(4)] + [str(2**64 - k) for k in (0, 1, 1024, 1025)]
    tiny = ["5e-324", "1e-400", "1e400", "-0", "0e999999999999", "0." + "0" * 500 + "1e500"]
    long = ["9007199254740993.0000000000000000001", "1" + "0" * 2000 + "e-2000", "1e23"]
    assert_read_as_python_does([*ties, *tiny, *long, "inf", "1.9999999999999999", "1E+2"])


def test_a_test_file_lines_up():
    assert read(b"1 1:1 2:2\n", n_features=3, zero_based=True)[0].toarray().tolist() == [[0, 1, 2]]
    assert read(b"1 1:1 2:2\n", n_features=3, zero_based=False)[0].toarray().tolist() == [[1, 2, 0]]
    with pytest.warns(lk.UnseenCategoryWarning, match="2 values"):
        X, _ = read(b"1 0:7 1:1\n1 2:2 9:7\n", n_features=2, zero_based=False)
    assert X.toarray().tolist() == [[1, 0], [0, 2]]
    with pytest.raises(ValueError, match="could count from 0 or from 1"):
        read(b"1 1:1 2:2\n", n_features=3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "empty"),
        (b"# nothing\n", "no rows"),
        (b"1 1:1\r\n1 2:x\n", "line 2 has '2:x'"),
        (b"1 1:1 2:", "line 1 has '2:'"),
        (b"1 1:1,5", "'1:1,5'"),
        (b"1 1:1e", "'1:1e'"),
        (b"1 -1:1", "'-1:1'"),
        (b"1 1:1 7", "'7'"),
        (b"1,2 1:1", "one number as the label"),
        (b"1 1:1\n\0\0\0", "line 2"),
        (b"1 1:1\n1 2:1 1:1 2:3", "row 2 of the data has the index 2 twice"),
        (b"1 %d:1" % 2**40, "index 1099511627776, above the limit of 67,108,864"),
        (b"1 %d:1" % 2**30, "above the limit"),
        (gzip.compress(CLEAN, mtime=0)[:-6], "gzip data is cut off"),
        (gzip.compress(CLEAN * 1000, mtime=0), "limit of 1,000 bytes"),
        (CLEAN * 1000, "limit of 1,000 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_damage_is_named(text, message, tmp_path):
    (tmp_path / "bad.svm").write_bytes(text)
    with pytest.raises(ValueError, match=f"bad.svm: .*{message}"):
        lk.io.read_libsvm(tmp_path / "bad.svm", max_bytes=1000)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["1 ", "\n1 ", "2:", "3:", "1", ".", "e", "-", " ", "#", "\n"])))
def test_what_is_read_is_what_scikit_learn_reads(tokens):
    text = "".join(["1 1:1 ", *tokens]).encode()
    try:
        ours = read(text)
    except ValueError:
        return
    ours[0].check_format()
    if ours[0].has_sorted_indices and not np.isnan(ours[1]).any():
        assert_same(ours, load_svmlight_file(io.BytesIO(text)))
