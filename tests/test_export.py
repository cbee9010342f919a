import pickle
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import logitkit as lk

CODE = np.array([[1, 1, -1], [1, -1, 1], [-1, 1, 1], [-1, -1, -1]])
SCHEMES = [(2, "softmax"), (2, "ovo"), (4, "softmax"), (4, "ovr"), (4, "ecoc"), (4, CODE)]


@pytest.mark.parametrize(("classes", "scheme"), SCHEMES)
@pytest.mark.parametrize("storage", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("labels", [list("abcd"), [-1, 3, 7, 20]])
def test_the_same_predictions(classes, scheme, storage, labels):
    X, y = blobs(200, 5, classes)
    X = pd.DataFrame(X, columns=list("vwxyz")) if storage is pd.DataFrame else storage(X)
    ours = lk.LogisticRegression(multiclass=scheme, rescale="std").fit(X, np.array(labels)[y])
    theirs = pickle.loads(pickle.dumps(ours.to_sklearn()))
    is_ovr = isinstance(scheme, str) and scheme == "ovr"
    assert type(theirs) is (OneVsRestClassifier if is_ovr else LogisticRegression)
    assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), rtol=1e-12)
    assert_array_equal(theirs.predict(X), ours.predict(X))
    assert_array_equal(theirs.classes_, ours.classes_)
    if storage is pd.DataFrame:
        assert list(theirs.feature_names_in_) == list("vwxyz")
        with pytest.raises(ValueError, match="same order"):
            theirs.predict(X[list("zyxwv")])


@pytest.mark.parametrize(("classes", "scheme"), SCHEMES)
def test_onnx_gives_the_same_probabilities(classes, scheme):
    X, y = blobs(200, 5, classes)
    X = X.astype(np.float32)
    ours = lk.LogisticRegression(multiclass=scheme).fit(X, y)
    graph = to_onnx(ours.to_sklearn(), X[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    predicted, probabilities = session.run(None, {"X": X})
    assert_allclose(probabilities, ours.predict_proba(X), atol=1e-6)
    assert_array_equal(predicted.ravel(), ours.predict(X))


@pytest.mark.parametrize(
    "options",
    [
        {"C": 0.02, "class_weight": {0: 3}},
        {"C": 2, "rescale": 0.1, "fit_intercept": False},
        {"penalty": None, "solver": "liblinear"},
        {"C": 0.02, "multiclass": "ovr"},
    ],
)
def test_carried_settings_refit_to_the_same_model(options):
    X, y = blobs(200, 5, 3)
    ours = lk.LogisticRegression(**options).fit(X, y)
    again = clone(ours.to_sklearn())
    getattr(again, "estimator", again).set_params(tol=1e-10, solver="newton-cg")
    assert_allclose(again.fit(X, y).predict_proba(X), ours.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    "options", [{"rescale": "std"}, {"penalty_factor": [1, 2]}, {"multiclass": "ecoc"}]
)
def test_a_C_that_means_something_else_is_left_behind(options):
    assert lk.LogisticRegression(C=7, **options).fit(*blobs(60, 2, 3)).to_sklearn().C == 1


@pytest.mark.parametrize("scheme", ["softmax", "ovr"])
def test_the_export_shares_no_memory(scheme):
    ours = lk.LogisticRegression(multiclass=scheme).fit(*blobs(60, 2, 3))
    exported = ours.to_sklearn()
    theirs = getattr(exported, "estimators_", [exported])[0]
    for name in ("coef_", "intercept_", "classes_"):
        assert not np.shares_memory(getattr(theirs, name), getattr(ours, name))


def test_it_says_why_there_is_no_equivalent(monkeypatch):
    X, y = blobs(60, 2, 3)
    with pytest.raises(ValueError, match="code with zeros"):
        lk.LogisticRegression(multiclass="ovo").fit(X, y).to_sklearn()
    with pytest.raises(ValueError, match="offset"):
        lk.LogisticRegression().fit(X, y == 0, offset=X[:, 0]).to_sklearn()
    with pytest.raises(lk.NotFittedError):
        lk.LogisticRegression().to_sklearn()
    monkeypatch.setitem(sys.modules, "sklearn.linear_model", None)
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        lk.LogisticRegression().fit(X, y).to_sklearn()
