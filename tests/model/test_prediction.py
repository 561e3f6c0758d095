"""Voting, batching and input widths."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jaxsmo
from jaxsmo import (
    CSVC,
    RBF,
    Linear,
    fit,
)
from tests.support.datasets import make_samples
from tests.support.oracle import build_libsvm_estimator, compute_kernel_matrix
from tests.support.settings import get_type_name


def test_tied_votes_match_libsvm_and_score_argmax():
    rng = np.random.default_rng(0)
    X, y, Z = rng.normal(size=(30, 2)), np.arange(30) % 3, 2 * rng.normal(size=(9000, 2))
    model, expected = (
        fit(X, y, solver=jaxsmo.SMO(1e-7)),
        build_libsvm_estimator(CSVC(), RBF()).fit(X, y),
    )
    assert (expected.decision_function(Z).argmax(axis=1) != expected.predict(Z)).any()
    assert (model.predict(Z) == expected.predict(Z)).all()
    assert (model.predict(Z) == model.decision_function(Z).argmax(axis=1)).all()


@pytest.mark.parametrize("to_matrix", [np.asarray, scipy.sparse.csr_array])
def test_many_class_voting_matches_libsvm(to_matrix):
    rng = np.random.default_rng(0)
    X, Z = rng.normal(size=(200, 2)), 2 * rng.normal(size=(3000, 2))
    y = np.append(np.arange(40) % 20, rng.integers(3, size=160))
    model = fit(to_matrix(X), y, svm=CSVC(10.0), solver=jaxsmo.SMO(1e-7))
    expected = build_libsvm_estimator(CSVC(10.0), RBF()).fit(X, y)
    assert (expected.decision_function(Z).argmax(axis=1) != expected.predict(Z)).any()  # ties
    assert (model.predict(to_matrix(Z)) == expected.predict(Z)).all()
    assert (model.predict(Z[:3]) == expected.predict(Z[:3])).all()

    # With every pair's score near zero, the votes must be recomputed in float64.
    exact = dataclasses.replace(model, precision="float64").pair_scores(Z[:1])[0]
    for sign in (-1, 1):
        biases = model.biases - exact + sign * 1e-10
        assert dataclasses.replace(model, biases=biases).predict(Z[:1]) == (19 if sign > 0 else 0)


def test_prediction_is_independent_of_batch_size():
    X, y = make_samples(1500)
    model, Z = fit(X, y), make_samples(70_000, seed=1)[0]
    scores = model.decision_function(Z)
    exact = compute_kernel_matrix(model.kernel, Z[-500:], model.vectors) @ model.coef + model.bias
    np.testing.assert_allclose(scores[-500:], exact, atol=1e-4)
    for count in (0, 1, 17):
        np.testing.assert_allclose(model.decision_function(Z[:count]), scores[:count], atol=1e-4)


@pytest.mark.parametrize("kernel", [RBF(0.3), jaxsmo.Laplacian(0.3), Linear()], ids=get_type_name)
@pytest.mark.parametrize("to_matrix", [np.asarray, scipy.sparse.csr_array])
def test_open_ended_model_accepts_any_width(kernel, to_matrix):
    (X, y), Z = make_samples(60), make_samples(9, 7, seed=1)[0]
    model = dataclasses.replace(fit(to_matrix(X), y, kernel=kernel), open_ended=True)
    wide = fit(np.pad(X, ((0, 0), (0, 3))), y, kernel=kernel)
    for width in (4, 7) if to_matrix is np.asarray else (2, 4, 7):
        expected = wide.decision_function(Z * (np.arange(7) < width))
        np.testing.assert_allclose(
            model.decision_function(to_matrix(Z[:, :width])), expected, atol=5e-3
        )


def test_fitted_model_accepts_constants_inside_jit():
    X, y = make_samples(60)
    model = fit(X, y)
    actual = jax.jit(lambda a: a + model.decision_function(X))(jnp.float32(1))
    np.testing.assert_allclose(actual, 1 + fit(X, y).decision_function(X), atol=1e-6)
