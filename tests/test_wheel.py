"""What every wheel must hold. This file needs no extra."""

import platform

import logitkit as lk

BUILDS = {
    **dict.fromkeys(["x86_64", "amd64"], ("baseline", "avx2", "avx512")),
    **dict.fromkeys(["aarch64", "arm64"], ("neon",)),
}


def test_every_simd_build_is_there():
    assert tuple(lk.build_info()["built"]) == BUILDS.get(platform.machine().lower(), ("baseline",))


def test_the_embedded_data_trains():
    assert lk.recipes.iris().test_accuracy == 0.9
    X, y = lk.datasets.load_digits()
    model = lk.LogisticRegression(C=0.01).fit(X[::2], y[::2])
    assert model.optimality_gap_ < 1e-7
    assert model.score(X[1::2], y[1::2]) > 0.94
