"""The simplified solver, step for step against a transcription of the assignment."""

import jax
import numpy as np
import pytest

import jaxsmo
from jaxsmo import CSVC, RBF, Linear, SimplifiedSMO, Status, fit
from jaxsmo.solvers.simplified import draw_visiting_order
from tests.support.datasets import load_course_data, make_samples
from tests.support.oracle import (
    compute_kernel_matrix,
    compute_kkt_gap_and_objective,
    get_dense_coefficients,
)
from tests.support.settings import QUADRATIC_KERNEL


def run_textbook_smo(K, y, C, eps, key, tol=1e-5):
    """α after each round."""
    row_count, order = len(y), jax.jit(draw_visiting_order)
    alpha, history = np.zeros(row_count), []
    while True:
        before, first = alpha.copy(), not history
        for j in range(row_count):
            if not first and (alpha[j] < tol or alpha[j] > C - tol):
                continue
            for i in np.asarray(order(key, len(history), j, np.ones(row_count, bool))):
                if i == j or (not first and (alpha[i] < tol or alpha[i] > C - tol)):
                    continue
                kappa, ai, aj = K[i, i] + K[j, j] - 2 * K[i, j], alpha[i], alpha[j]
                if y[i] != y[j]:
                    L, H = max(0, aj - ai), min(C, C - ai + aj)
                else:
                    L, H = max(0, ai + aj - C), min(C, ai + aj)
                if kappa == 0 or L == H:
                    continue
                Ei, Ej = K[[i, j]] @ (alpha * y) - y[[i, j]]
                alpha[j] = np.clip(aj + y[j] * (Ei - Ej) / kappa, L, H)
                alpha[i] = ai + y[i] * y[j] * (aj - alpha[j])
        history.append(alpha.copy())
        if np.linalg.norm(alpha - before) <= eps:
            return history


@pytest.mark.parametrize("kernel", [Linear(), QUADRATIC_KERNEL, RBF(0.5)], ids=str)
def test_each_round_matches_the_textbook(kernel):
    X, y = make_samples(40, 3)
    X[7], key = X[3], jax.random.key(5)
    history = run_textbook_smo(compute_kernel_matrix(kernel, X, X), y, 2, 1e-3, key)
    assert len(history) > 1
    for rounds, alpha in enumerate(history, 1):
        solver = SimplifiedSMO(max_rounds=rounds)
        model = fit(X, y, svm=CSVC(2), kernel=kernel, solver=solver, key=key, warn=False)
        np.testing.assert_allclose(get_dense_coefficients(model, 40) * y, alpha, atol=1e-8)
        assert model.status == (Status.FINISHED if rounds == len(history) else Status.STEP_LIMIT)


def test_key_determines_result_in_fit_and_train():
    X, y = make_samples(40, 3)
    X, settings = X.astype(np.float32), {"kernel": RBF(0.5), "solver": SimplifiedSMO()}
    first, same_key, other_key = (
        get_dense_coefficients(fit(X, y, key=key, **settings), 40) for key in (1, 1, 2)
    )
    assert (first == same_key).all() and (first != other_key).any()
    traced = jax.jit(jaxsmo.train)(X, y, key=jax.random.key(1), **settings)
    np.testing.assert_allclose(traced.coef, first, atol=1e-6)


def test_reported_gap_matches_recomputed_gap():
    X, y = load_course_data("concrete-train")
    model = fit(X, y, svm=CSVC(100), kernel=RBF(spread=0.5), solver=SimplifiedSMO())
    assert model.status == Status.FINISHED and not model.converged
    assert (model.gap, model.objective) == pytest.approx(
        compute_kkt_gap_and_objective(model, X, y), rel=1e-6
    )
    assert model.objective == pytest.approx(11003.402, rel=1e-3)


def test_unsupported_problem_is_rejected():
    X, y = make_samples(400)
    with pytest.raises(jaxsmo.InputError, match="smo solver"):
        fit(X, y, svm=jaxsmo.SVR(), solver=SimplifiedSMO())
    with pytest.raises(jaxsmo.InputError, match="memory"):
        fit(X, y, solver=SimplifiedSMO(memory=10**6))
