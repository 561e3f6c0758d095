"""Ill-conditioned problems, on which pair updates stall, reach the optimum."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_diabetes

import jaxsmo
from jaxsmo import CSVC, RBF, SMO, SVR, Linear, NuSVC, NuSVR, OneClass, Polynomial, Status, fit
from jaxsmo.backend.sharding import ONE_DEVICE
from jaxsmo.solvers.smo.interior_point import solve_interior_point
from tests.support.datasets import CANCER_X, CANCER_Y, make_samples
from tests.support.oracle import compute_kernel_matrix, compute_kkt_gap_and_objective
from tests.support.settings import get_type_name

STEP_LIMITED_SOLVER = SMO(max_steps=3e5)  # pair updates alone need 1e6 to over 2e7 steps


def compute_duality_gap(K, problem, beta):
    """An upper bound on β's suboptimality, from a linear program solved by HiGHS."""
    linear, lower, upper, totals = map(
        np.asarray, (problem.linear, problem.lower, problem.upper, problem.totals)
    )
    gradient = (K @ beta.sum(axis=0) + linear).ravel()
    sums = np.kron(np.eye(len(totals)), np.ones(beta.size // len(totals)))
    np.testing.assert_allclose(sums @ beta.ravel(), totals, atol=1e-9 * abs(beta).sum())
    bounds = np.column_stack([lower.ravel(), upper.ravel()])
    return gradient @ beta.ravel() - linprog(gradient, A_eq=sums, b_eq=totals, bounds=bounds).fun


@pytest.mark.parametrize(
    "svm", [CSVC(50.0), NuSVC(0.4), SVR(50.0), NuSVR(50.0, 0.4), OneClass(0.3)], ids=get_type_name
)
def test_interior_point_method_solves_each_formulation(svm):
    X, y = make_samples(60, task=svm.task)
    K, weights = compute_kernel_matrix(Polynomial(3, 1.0, 1.0), X, X), np.arange(60) % 5 / 2
    with jax.enable_x64(True):
        problem = svm.problem(
            jnp.arange(60), jnp.asarray(y, float), jnp.asarray(weights), ONE_DEVICE
        )
        beta, is_definite = jax.jit(solve_interior_point)(
            problem, K, np.diag(K) ** 0.5, problem.feasible(0 * problem.lower), 1e-7
        )
    assert is_definite and compute_duality_gap(K, problem, np.asarray(beta)) < 1e-4
    assert np.count_nonzero(beta) < 0.8 * beta.size


@pytest.mark.parametrize(
    ("kernel", "C", "optimum"),
    [(Polynomial(2, 1 / 30, 1.0), 1, 5.26401), (RBF(), 1e7, 1.980582e8)],
    ids=["quadratic", "rbf"],
)
def test_unscaled_breast_cancer_reaches_the_optimum(kernel, C, optimum):
    model = fit(CANCER_X, CANCER_Y, svm=CSVC(C), kernel=kernel, solver=STEP_LIMITED_SOLVER)
    gap, objective = compute_kkt_gap_and_objective(model, CANCER_X, CANCER_Y)
    assert model.converged and gap <= 2e-3 and objective == pytest.approx(optimum, rel=1e-5)


def test_float64_precision_limit_stops_near_the_optimum():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    models = [
        fit(
            X, y, svm=SVR(C), kernel=Polynomial(2, 0.1, 1.0), solver=STEP_LIMITED_SOLVER, warn=False
        )
        for C in (100, 1e4, 1e7)
    ]
    assert [model.status for model in models] == [Status.CONVERGED, *[Status.PRECISION] * 2]
    assert np.abs(models[1].predict(X) - y).mean() < np.abs(models[0].predict(X) - y).mean()


def test_badly_scaled_feature_under_jit_vmap_and_grad():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 2)) * [1, 1e4], rng.choice([-1, 1], 40)

    def compute_objective(C):
        model = jaxsmo.train(X, y, svm=CSVC(C), kernel=Linear(), solver=STEP_LIMITED_SOLVER)
        return model.objective, model

    with jax.enable_x64(True):
        derivatives, models = jax.jit(jax.vmap(jax.grad(compute_objective, has_aux=True)))(
            jnp.array([1.0, 2.0])
        )
        hinges = np.maximum(0, 1 - y * np.asarray(models.decision_function(X))).sum(axis=1)
    assert np.all(models.converged)
    np.testing.assert_allclose(derivatives, hinges, rtol=1e-3)  # the derivative in C is the loss


def test_indefinite_kernel_returns_initial_point():
    X, y = make_samples(60)
    K = compute_kernel_matrix(jaxsmo.Sigmoid(1.0, 0.0), X, X)
    with jax.enable_x64(True):
        problem = CSVC(50.0).problem(
            jnp.arange(60), jnp.asarray(y, float), jnp.ones(60), ONE_DEVICE
        )
        beta, is_definite = jax.jit(solve_interior_point)(
            problem, K, np.ones(60), 0 * problem.lower, 1e-7
        )
    assert not is_definite and not np.any(beta)
