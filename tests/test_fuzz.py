"""Damaged files are read or refused, and never crash. `.ci/sanitize` runs this at length."""

import gzip
import io
import json
import os
import random
import struct
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import logitkit as lk
from logitkit.io import _libsvm

ROUNDS = range(int(os.environ.get("LOGITKIT_FUZZ_ROUNDS", 400)))
MODELS = Path(__file__).parent / "models"
TOKENS = [bytes([byte]) for byte in b'\0\xff\n\r :#-+.e09,;"']
TOKENS += [b"qid:", b"9" * 25, b"e-320", b"nan", b"\x7f\xff\xff\xff", b"0:", b"67108864:1 "]
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    5,
    2**40,
    0.5,
    "a",
    "code",
    "ovr",
    [],
    {},
    [[]],
    [0],
    {"array": "a"},
]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def mutated(content, dice):
    content = bytearray(content)
    for _ in range(dice.randint(1, 4)):
        at, other = dice.randrange(len(content) + 1), dice.randrange(len(content) + 1)
        piece = dice.choice(
            [dice.choice(TOKENS), dice.randbytes(1), content[other : other + 9], b""]
        )
        content[at : at + dice.choice([0, 0, 1, len(piece), len(piece), 5, 999])] = piece
    return bytes(content)


def assert_some_of_each(attempt):
    """The damage is neither always harmless nor always fatal."""
    survived = 0
    for seed in ROUNDS:
        with suppress(ValueError), np.errstate(all="ignore"):
            attempt(random.Random(seed))
            survived += 1
    assert 0 < survived < len(ROUNDS)


def test_idx():
    def attempt(dice):
        content = struct.pack(">4I", dice.choice([0x803, 0xB03, 0xD03]), 4, 2, 2) + bytes(range(16))
        content = mutated(dice.choice([content, gzip.compress(content, mtime=0)]), dice)
        lk.io.read_idx(io.BytesIO(content)).sum()

    assert_some_of_each(attempt)


def test_libsvm(monkeypatch):
    def attempt(dice):
        monkeypatch.setattr(_libsvm, "_PIECE_BYTES", dice.choice([0, 7, 1000]))
        text = b"+1 qid:3 1:0.5 7:-1.25e-3 # a\n-1 2:0.12345678901234567890 30:1\r\n1 4:1e22" * 2
        options = dice.choice([{}, {"n_features": 5, "zero_based": dice.random() < 0.5}])
        X, y = lk.io.read_libsvm(
            io.BytesIO(mutated(text.replace(b"22+", b"22\n"), dice)), **options
        )
        assert X.shape[0] == len(y)
        assert X.indptr[-1] == len(X.indices)
        assert ((X.indices >= 0) & (X.indices < X.shape[1])).all()

    assert_some_of_each(attempt)


def test_tables():
    text = b'a,b,c\n1,"2,5",x\n2,"3,5","y ""z"""\n3,NA,x\n4,1,\n'
    assert_some_of_each(
        lambda dice: lk.io.read_table(io.BytesIO(mutated(text, dice))).validate(full=True)
    )


def with_another_value(tree, dice):
    if not isinstance(tree, list | dict) or not tree or dice.random() < 0.05:
        return dice.choice(VALUES)
    key = dice.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    tree[key] = with_another_value(tree[key], dice)
    return tree


def damaged_model(content, dice):
    """Mostly with valid checksums, which would otherwise stop nearly all damage."""
    if dice.random() < 0.15:
        return mutated(content, dice)
    with np.load(io.BytesIO(content)) as file:
        members = dict(file)
    name, kind, out = dice.choice(list(members)), dice.randrange(3), io.BytesIO()
    if kind == 0:
        header = with_another_value(json.loads(members["header"].item()), dice)
        members["header"] = np.array(json.dumps(header).encode())
    elif kind == 1:
        shape = [max(size + dice.choice([-1, 0, 0, 1]), 0) for size in members[name].shape]
        shape = dice.choice([shape, shape, shape[1:], [*shape, 1]])
        members[name] = np.full(
            shape, dice.choice([-1, 0, 1, 99]), dice.choice(["f8", ">f4", "i8", "i1"])
        )
    with zipfile.ZipFile(out, "w") as archive:
        for key, values in members.items():
            np.save(member := io.BytesIO(), values)
            damage = kind == 2 and key == name
            archive.writestr(
                f"{key}.npy", mutated(member.getvalue(), dice) if damage else member.getvalue()
            )
    return out.getvalue()


def test_models(tmp_path):
    originals = [path.read_bytes() for path in sorted(MODELS.glob("*.npz"))]
    rows = pd.DataFrame(json.loads((MODELS / "expected.json").read_text())["rows"])

    def attempt(dice):
        (tmp_path / "model.npz").write_bytes(damaged_model(dice.choice(originals), dice))
        model = lk.load(tmp_path / "model.npz")
        assert model.predict_proba(rows).shape == (len(rows), len(model.classes_))
        assert model.coef_.shape[1] == len(model.term_names_)
        if hasattr(model, "partial_fit"):
            model.partial_fit(rows, model.predict(rows))

    assert_some_of_each(attempt)
