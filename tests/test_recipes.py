import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from logitkit import GradientDescentClassifier, datasets, recipes


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def plain_descent(X, T, steps, learning_rate):
    """Full-batch descent on the log loss for each column of T. Returns W, b and every cost."""
    W, b, costs = np.zeros((X.shape[1], T.shape[1])), np.zeros(T.shape[1]), []
    for _ in range(steps):
        P = sigmoid(X @ W + b)
        costs.append(-np.mean(T * np.log(P) + (1 - T) * np.log(1 - P), axis=0))
        W -= learning_rate * X.T @ (P - T) / len(X)
        b -= learning_rate * np.mean(P - T, axis=0)
    return W, b, np.array(costs)


def assert_within(actual, expected, tolerance):
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


def test_iris_matches_a_plain_loop():
    X, y = datasets.load_iris()
    random = np.random.RandomState(0)
    order = random.permutation(150)
    X, y = X[order], y[order]
    W, b, T, losses = 0.01 * random.rand(4, 3), np.zeros(3), np.eye(3)[y], []
    for _ in range(1000):
        for start in range(0, 120, 10):
            batch = slice(start, start + 10)
            Y = sigmoid(X[batch] @ W + b)
            E = Y - T[batch]
            loss = np.sum(E**2) / 20 + 0.001 * np.sum(W**2) / 2
            D = E * Y * (1 - Y) / 10
            W -= 0.1 * (X[batch].T @ D + 0.001 * W)
            b -= 0.1 * D.sum(axis=0)
        losses.append(loss)
    right = np.argmax(X @ W + b, axis=1) == y

    result = recipes.iris()
    assert_within(result.model.coef_, W.T, 1e-9)
    assert_within(result.model.intercept_, b, 1e-9)
    assert_within(result.model.loss_curve_, losses, 1e-9)
    assert result.train_accuracy == pytest.approx(right[:120].mean())
    assert result.test_accuracy == pytest.approx(right[120:].mean())


def test_iris_matches_the_reference(reference):
    expected, result = reference["iris"], recipes.iris()
    assert_within(result.model.coef_.T, expected["W"], 1e-9)
    assert_within(result.model.intercept_, expected["b"], 1e-9)
    assert_within(result.model.loss_curve_[::10], expected["loss_every_10_epochs"], 1e-9)
    assert result.test_accuracy == pytest.approx(expected["test_accuracy"])


def test_mnist_matches_a_plain_loop_on_a_tiny_set(tiny_mnist, tiny_mnist_folder, capsys):
    X_train, y_train, X_test, y_test = tiny_mnist
    W, b, costs = plain_descent(X_train / 255, np.eye(10)[y_train], 2000, 0.5)
    result = recipes.mnist(tiny_mnist_folder)
    assert_within(result.model.loss_curve_, costs, 1e-4)
    assert_within(result.model.coef_ * 255, W.T, 1e-3)
    right = np.argmax(X_test / 255 @ W + b, axis=1) == y_test
    assert result.test_accuracy == pytest.approx(right.mean())
    assert capsys.readouterr() == ("", "")


def check_mnist(model, X_test, y_test, expected, pixel_scale, tolerance):
    assert_within(model.loss_curve_[::100].T, expected["costs_every_100_iterations"], tolerance)
    assert_within(model.intercept_, expected["intercept"], 10 * tolerance)
    norms = np.linalg.norm(model.coef_, axis=1) * pixel_scale
    assert_within(norms, expected["coef_norm"], 10 * tolerance)
    binary_right = (X_test @ model.coef_.T + model.intercept_ > 0) == np.eye(10)[y_test]
    assert_within(binary_right.mean(axis=0), expected["binary_test_accuracy"], 0.0002)


def test_mnist_from_uint8_matches_the_reference(shared_data, reference):
    expected, result = reference["mnist"], recipes.mnist(shared_data / "mnist")
    check_mnist(result.model, result.X_test, result.y_test, expected, 255, 1e-4)
    assert_within(result.train_accuracy, expected["train_accuracy"], 0.0002)
    assert_within(result.test_accuracy, expected["test_accuracy"], 0.0002)


def test_mnist_from_float64_matches_the_reference(shared_data, reference):
    X_train, y_train, X_test, y_test = datasets.load_mnist(shared_data / "mnist")
    model = GradientDescentClassifier(shuffle=False, rescale=None).fit(X_train / 255, y_train)
    check_mnist(model, X_test / 255, y_test, reference["mnist"], 1, 1e-9)
    assert_within(model.score(X_test / 255, y_test), reference["mnist"]["test_accuracy"], 0.0002)


def test_model_prints_the_tutorials_costs(shared_data, capsys):
    X_train, y_train, X_test, y_test = datasets.load_mnist(shared_data / "mnist")
    zeros_train, zeros_test = y_train[None] == 0, y_test[None] == 0
    recipes.model(X_train.T / 255, zeros_train, X_test.T / 255, zeros_test, 101, print_cost=True)
    assert capsys.readouterr().out.splitlines() == [
        "Cost after iteration 0: 0.693147",
        "Cost after iteration 100: 0.049097",
    ]


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    features=st.integers(1, 20),
    samples=st.integers(2, 60),
    steps=st.sampled_from([1, 100, 101, 250]),
    learning_rate=st.floats(0.001, 0.5),
    label_type=st.sampled_from([bool, int, float]),
    order=st.sampled_from("CF"),
)
def test_model_matches_a_plain_loop(features, samples, steps, learning_rate, label_type, order):
    random = np.random.default_rng([features, samples])
    X_train = np.asarray(random.normal(size=(features, samples)) / 2, order=order)
    X_test = random.normal(size=(features, 7))
    Y_train = (np.arange(samples) % 2)[None].astype(label_type)
    w, b, costs = plain_descent(X_train.T, Y_train.T.astype(float), steps, learning_rate)

    result = recipes.model(X_train, Y_train, X_test, np.zeros((1, 7)), steps, learning_rate)
    assert_within(result.pop("costs"), costs[::100, 0], 1e-9)
    assert_within(result.pop("w"), w, 1e-9)
    assert_within(result.pop("b"), b[0], 1e-9)
    for part, X in [("train", X_train), ("test", X_test)]:
        probabilities = sigmoid(w.T @ X + b)
        assert_within(result.pop(f"Y_hat_{part}"), probabilities, 1e-9)
        assert_array_equal(result.pop(f"Y_prediction_{part}"), probabilities > 0.5)
    assert result == {"learning_rate": learning_rate, "num_iterations": steps}


X = np.arange(12.0).reshape(3, 4) / 12
Y = np.array([[0, 1, 0, 1]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X.T, Y, X, Y), r"X_train must be features x samples.*\(4, 3\) and \(1, 4\)"),
        ((X, Y, X, Y.T), "Y_test 1 x samples"),
        ((X, Y, X[:2], Y), "3 features, but X_test has 2"),
        ((X, 7 * Y, X, Y), "Y_train must hold only 0 and 1"),
    ],
)
def test_model_explains_mistakes(arguments, message):
    with pytest.raises(ValueError, match=message):
        recipes.model(*arguments)
