"""Derivatives through `train`, against central differences in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsmo
from jaxsmo import (
    CSVC,
    RBF,
    SMO,
    train,
)
from jaxsmo.training import gradients
from tests.support.datasets import make_blobs, make_samples
from tests.support.settings import FORMULATIONS, get_type_name

TIGHT_SOLVER = SMO(tol=1e-11)


@pytest.fixture
def enable_float64():
    with jax.enable_x64(True):
        yield


def compute_loss(model, Z):
    return jnp.sin(model.decision_function(Z)).sum() + model.objective / 50


def assert_matches_finite_differences(evaluate, inputs):
    """Compare directional derivatives along one random direction for each leaf of `inputs`."""
    leaves, tree = jax.tree.flatten(jax.tree.map(lambda leaf: jnp.asarray(leaf, float), inputs))
    value_and_grad = jax.jit(jax.value_and_grad(lambda leaves: evaluate(*tree.unflatten(leaves))))
    _, gradients = value_and_grad(leaves)
    for index, gradient in enumerate(gradients):
        direction = np.random.default_rng(index).normal(size=gradient.shape)
        perturbed = (
            [leaf + step * direction if k == index else leaf for k, leaf in enumerate(leaves)]
            for step in (1e-6, -1e-6)
        )
        upper, lower = (float(value_and_grad(point)[0]) for point in perturbed)
        assert float((gradient * direction).sum()) == pytest.approx(
            (upper - lower) / 2e-6, rel=1e-4, abs=1e-5
        ), index


@pytest.mark.parametrize("svm", FORMULATIONS, ids=get_type_name)
def test_gradient_of_every_input_for_each_formulation(svm, enable_float64):
    (X, y), Z = make_samples(50, 3, task=svm.task), jnp.asarray(make_samples(9, 3, seed=1)[0])
    weights = np.random.default_rng(0).uniform(0.5, 2, 50)

    def evaluate(X, target, weights, svm, kernel):
        labels = target if svm.task == "regression" else jnp.asarray(y)
        return compute_loss(
            train(X, labels, svm=svm, kernel=kernel, weights=weights, solver=TIGHT_SOLVER), Z
        )

    gamma = np.array([0.2, 0.4, 0.9]) if isinstance(svm, CSVC) else 0.4
    assert_matches_finite_differences(evaluate, (X, y, weights, svm, RBF(gamma)))


def test_gradient_of_explicit_and_captured_kernel_parameters(enable_float64):
    X, y = map(jnp.asarray, make_samples(50, 3))

    def evaluate(scales, amplitude):
        kernel = jaxsmo.Custom(
            lambda A, B, scales: amplitude * RBF(1.0)(A / scales, B / scales), scales
        )
        return compute_loss(train(X, y, kernel=kernel, solver=TIGHT_SOLVER), X[:9])

    assert_matches_finite_differences(evaluate, (np.array([1.0, 2.0, 3.0]), 1.5))


def test_gradient_of_multiclass_linear_model(enable_float64):
    X, y = map(jnp.asarray, make_blobs(60, 3))

    def evaluate(X, C):
        model = train(
            X, y, svm=CSVC(C), kernel=jaxsmo.Linear(), solver=jaxsmo.Newton(1e-10), n_classes=3
        )
        return jnp.sin(model.w).sum() + model.bias.sum()

    assert_matches_finite_differences(evaluate, (X, 0.5))


def test_gradient_beyond_the_factorisation_limit(enable_float64, monkeypatch):
    monkeypatch.setattr(gradients, "MAX_FACTORED", 8)
    X, y = map(jnp.asarray, make_samples(70, 3))
    assert_matches_finite_differences(
        lambda svm: compute_loss(train(X, y, svm=svm, solver=TIGHT_SOLVER), X[:9]), (CSVC(9.0),)
    )


def test_gradient_with_duplicate_points_or_no_free_variable(enable_float64):
    X, y = (jnp.asarray(np.concatenate([part, part])) for part in make_samples(25, 3))

    def evaluate(svm, kernel):
        return compute_loss(train(X, y, svm=svm, kernel=kernel, solver=TIGHT_SOLVER), X[:9])

    assert_matches_finite_differences(evaluate, (CSVC(5.0), RBF(0.4)))
    X, y = jnp.array([[1.0], [2], [5], [8]]), jnp.array([-1, -1, 1, 1])
    derivative = jax.grad(lambda C: train(X, y, svm=CSVC(C), kernel=jaxsmo.Linear()).bias)(0.01)
    assert derivative == pytest.approx(-45)


def test_inexact_solver_rejects_differentiation():
    X, y = make_samples(50, 3)
    with pytest.raises(TypeError, match="SimplifiedSMO.*SMO"):
        jax.grad(lambda C: train(X, y, svm=CSVC(C), solver=jaxsmo.SimplifiedSMO()).bias)(1.0)


def test_unconverged_conjugate_gradients_return_nan():
    with jax.enable_x64(True):
        ones, well_conditioned, ill_conditioned = (
            jnp.ones((1, 5000)),
            jnp.linspace(1, 2, 5000),
            jnp.logspace(0, 14, 5000),
        )
        solved, unsolved = (
            gradients._run_conjugate_gradients(diagonal[None].__mul__, lambda r: r, ones)
            for diagonal in (well_conditioned, ill_conditioned)
        )
        assert np.allclose(solved * well_conditioned, 1) and np.isnan(unsolved).all()
