import gzip
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from logitkit import datasets


@pytest.mark.parametrize(("name", "dtype"), [("load_iris", np.float64), ("load_digits", np.uint8)])
def test_embedded_sets_equal_scikit_learns(name, dtype):
    expected = getattr(pytest.importorskip("sklearn.datasets"), name)()
    X, y = getattr(datasets, name)()
    assert_array_equal(X, expected.data)
    assert_array_equal(y, expected.target)
    assert X.dtype == dtype
    assert X.flags.c_contiguous


def test_iris_names_fit_the_data():
    X, y = datasets.load_iris()
    setosa = X[y == datasets.IRIS_SPECIES.index("setosa")]
    means = dict(zip(datasets.IRIS_FEATURES, setosa.mean(axis=0), strict=True))
    assert means == pytest.approx(
        {"sepal length": 5.006, "sepal width": 3.428, "petal length": 1.462, "petal width": 0.246}
    )


def lay_out(files, folder, pattern):
    for name, content in files.items():
        path = folder / pattern.format(name=name, dotted=name.replace("-idx", ".idx"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


@pytest.mark.parametrize(
    "patterns",
    [
        ["{name}"],
        ["{name}.gz"],
        ["{dotted}"],
        ["{dotted}.gz"],
        ["{name}/{name}"],
        ["{name}/{dotted}"],
        ["{dotted}/{dotted}"],
        ["{name}/{name}", "{dotted}"],
        ["raw/{name}"],
        ["MNIST/raw/{name}", "MNIST/raw/{name}.gz"],
    ],
    ids=" and ".join,
)
def test_common_layouts(patterns, tiny_mnist, tiny_mnist_files, tmp_path):
    for pattern in patterns:
        lay_out(tiny_mnist_files, tmp_path, pattern)
    for loaded, expected in zip(datasets.load_mnist(str(tmp_path)), tiny_mnist, strict=True):
        assert_array_equal(loaded, expected, strict=True)


def test_the_two_sets_are_not_mixed_up_in_one_folder(tiny_mnist, tiny_mnist_files, tmp_path):
    lay_out(tiny_mnist_files, tmp_path, "{name}")
    all_nines = {"t10k-labels-idx1-ubyte": struct.pack(">2I", 2049, 30) + bytes([9] * 30)}
    lay_out(tiny_mnist_files | all_nines, tmp_path, "FashionMNIST/raw/{name}")
    assert_array_equal(datasets.load_mnist(tmp_path)[3], tiny_mnist[3])
    assert datasets.load_fashion_mnist(tmp_path)[3].tolist() == [9] * 30


def test_a_part_of_one_set_is_not_completed_from_the_other(tiny_mnist_files, tmp_path):
    lay_out(tiny_mnist_files, tmp_path, "{name}")
    lay_out(tiny_mnist_files, tmp_path, "FashionMNIST/raw/{name}")
    (tmp_path / "FashionMNIST/raw/train-labels-idx1-ubyte").unlink()
    with pytest.raises(FileNotFoundError, match=r"raw lacks .*: train-labels-idx1-ubyte$"):
        datasets.load_fashion_mnist(tmp_path)


def test_a_path_that_is_no_folder(tiny_mnist_folder):
    with pytest.raises(FileNotFoundError, match="typo does not exist"):
        datasets.load_mnist(tiny_mnist_folder / "typo")
    with pytest.raises(FileNotFoundError, match="ubyte is not a folder"):
        datasets.load_mnist(tiny_mnist_folder / "t10k-images-idx3-ubyte")


@pytest.mark.parametrize(
    ("impostor", "message"),
    [
        ("t10k-labels-idx1-ubyte", "has 60 images, but .*train-labels-idx1-ubyte has 30 labels"),
        ("train-images-idx3-ubyte", "train-labels-idx1-ubyte should hold uint8 labels"),
    ],
)
def test_a_file_under_the_wrong_name(impostor, message, tiny_mnist_files, tiny_mnist_folder):
    (tiny_mnist_folder / "train-labels-idx1-ubyte").write_bytes(tiny_mnist_files[impostor])
    with pytest.raises(ValueError, match=message):
        datasets.load_mnist(tiny_mnist_folder)


def test_real_mnist(shared_data):
    X_train, y_train, X_test, y_test = datasets.load_mnist(shared_data / "mnist")
    assert (X_train.shape, X_test.shape) == ((60_000, 784), (10_000, 784))
    assert y_train[:5].tolist() == [5, 0, 4, 1, 9]
    assert y_test[:5].tolist() == [7, 2, 1, 0, 4]
    assert X_train.mean() / 255 == pytest.approx(0.1307, abs=1e-4)
