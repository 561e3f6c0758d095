"""Which fits share a compiled program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jaxsmo
from jaxsmo.runtime import compilation, disk_cache
from tests.support.datasets import make_blobs, make_samples
from tests.support.settings import FORMULATIONS


def test_programs_do_not_depend_on_rows_formulation_classes_or_memory(monkeypatch):
    signatures, get_executable = set(), compilation.get_executable
    monkeypatch.setattr(
        compilation, "get_executable", lambda s: signatures.add(s) or get_executable(s)
    )
    for index, svm in enumerate(FORMULATIONS):
        X, y = make_samples(700 + 400 * index, 9 + index, task=svm.task)
        jaxsmo.fit(X, y, svm=svm, solver=jaxsmo.SMO(memory=index * 2**22)).predict(X[index * 50 :])
    for class_count in (3, 5):
        X, y = make_blobs(300 * class_count, class_count, 12)
        jaxsmo.fit(X, y, probability=True).predict_proba(X)
        jaxsmo.tune(X, y, {"C": [1, 3], "gamma": [0.1]}, folds=2)
    names = [signature.program.function.__name__ for signature in signatures]
    assert max(map(names.count, names)) <= 2 and len(names) <= 7, names  # one for each precision


def test_linear_fits_share_their_programs(monkeypatch):
    signatures, get_executable = set(), compilation.get_executable
    monkeypatch.setattr(
        compilation, "get_executable", lambda s: signatures.add(s) or get_executable(s)
    )
    for row_count, class_count in (300, 7), (5000, 12):
        X = scipy.sparse.random_array((row_count, 9000), density=2e-3, format="csr", rng=0)
        svm, y = jaxsmo.CSVC(loss="squared_hinge"), np.arange(row_count) % class_count
        assert jaxsmo.fit(X, y, svm=svm, kernel=jaxsmo.Linear(), multiclass="ovr").converged
        assert jaxsmo.fit(*make_samples(row_count, class_count), kernel=jaxsmo.Linear()).converged
    assert len(signatures) <= 2  # one for each padded width


@pytest.mark.parametrize("kernel_type", ["function", "class", "callback"])
def test_user_kernel_is_retraced_and_not_cached_on_disk(kernel_type):
    (X, y), scales = make_samples(100, 40), {}

    def matrix(A, B):
        return (A @ jnp.asarray(scales["now"]) @ B.T + 1) ** 2

    class RBF(jaxsmo.Kernel):  # same name as the built-in kernel
        def matrix(self, X, Z):
            return matrix(X, Z)

    def make_callback_kernel(gamma):
        def compute(A, B):
            return (gamma * np.asarray(A) @ np.asarray(B).T + 1) ** 2

        return lambda A, B: jax.pure_callback(
            compute, jax.ShapeDtypeStruct((len(A), len(B)), A.dtype), A, B
        )

    for gamma in (1.0, 0.01):
        scales["now"] = gamma * np.eye(40)
        expected = jaxsmo.fit(X, y, kernel=jaxsmo.Polynomial(2, gamma, 1.0)).decision_function(X)
        kernel = {"function": matrix, "class": RBF(), "callback": make_callback_kernel(gamma)}[
            kernel_type
        ]
        entries = set(disk_cache.get_cache_directory().iterdir())
        np.testing.assert_allclose(
            jaxsmo.fit(X, y, kernel=kernel).decision_function(X), expected, atol=0.01
        )
        new = set(disk_cache.get_cache_directory().iterdir()) - entries
        assert not any(b"pairwise" in entry.read_bytes() for entry in new)


def test_user_formulation_is_retraced():
    (X, y), settings = make_samples(100), {}

    class Scaled(jaxsmo.CSVC):
        def problem(self, rows, y, weights, shards):
            return super().problem(rows, y, jnp.asarray(settings["factor"]) * weights, shards)

    for settings["factor"] in (1.0, 0.01):
        expected = jaxsmo.fit(X, y, svm=jaxsmo.CSVC(settings["factor"])).objective
        assert jaxsmo.fit(X, y, svm=Scaled()).objective == pytest.approx(expected)
