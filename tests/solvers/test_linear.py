"""The primal linear solvers."""

import jax
import numpy as np
import pytest
import scipy.sparse

import jaxsmo
from jaxsmo import CSVC, SVR, CuttingPlane, Linear, Newton, Pegasos, Status, fit
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import build_libsvm_estimator, compute_kkt_gap, compute_primal_objective
from tests.support.settings import get_type_name

RELATIVE_TOLERANCES = {"Newton": 1e-4, "CuttingPlane": 1e-3, "Pegasos": 1e-2}
SOLVERS = [Newton(), CuttingPlane(), Pegasos()]


def compute_dual_bound(X, y, C, weights=None):
    """LIBSVM's dual objective, a tight lower bound on the primal objective."""
    fitted = build_libsvm_estimator(CSVC(C), Linear(), tol=1e-5).fit(X, y, sample_weight=weights)
    return abs(fitted.dual_coef_).sum() - (fitted.coef_ @ fitted.coef_.T).sum() / 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("solver", SOLVERS, ids=get_type_name)
def test_primal_is_near_the_optimum_with_an_unregularised_bias(solver, seed):
    X, y = make_samples(900, 8, seed)
    X = X + 5 * seed
    C = [1, 0.02, 3, 0.3][seed]
    weights = np.random.default_rng(seed).choice([0.5, 2], 900) * (1.5 + y)
    model = fit(X, y, svm=CSVC(C), kernel=Linear(), solver=solver, weights=weights)
    dual_bound = compute_dual_bound(X, y, C, weights)
    value = compute_primal_objective(model, X, y, weights)
    assert value <= dual_bound * (1 + RELATIVE_TOLERANCES[get_type_name(solver)])
    assert model.objective == pytest.approx(value, rel=1e-4)
    if not solver.exact:
        assert 1 - dual_bound / value <= model.gap + 1e-6  # the gap is a true bound
        assert model.converged == (model.gap <= solver.tol)


@pytest.mark.parametrize("seed", range(12))
def test_newton_meets_kkt_tolerance_on_ill_conditioned_data(seed):
    rng = np.random.default_rng(seed)
    X, y = make_samples(900, 8, seed)
    X = [X, X * 10.0 ** rng.integers(-3, 4, 8), np.round(X).clip(0, 1), X + 1e3][seed % 4]
    y = np.where(X[:, 0] > np.median(X[:, 0]), 1, -1) if seed % 3 == 0 else y
    model = fit(X, y, svm=CSVC(10.0 ** rng.integers(-3, 4)), kernel=Linear())
    assert model.converged and compute_kkt_gap(model, X, y) <= 2e-3


@pytest.mark.parametrize("unit", [1, 1e4])
def test_newton_solves_regression(unit):
    X, y = make_samples(900, 8, task="regression")
    model = fit(X, unit * y, svm=SVR(unit, 0.1 * unit), kernel=Linear(), solver=Newton())
    expected = build_libsvm_estimator(SVR(1.0, 0.1), Linear()).fit(X, y)
    np.testing.assert_allclose(model.w / unit, expected.coef_[0], atol=2e-3)


@pytest.mark.parametrize("solver", SOLVERS[1:], ids=get_type_name)
def test_sparse_rows_reach_the_optimum(solver):
    X = scipy.sparse.random_array((600, 20_000), density=1e-3, format="csr", rng=0)
    y = np.where(X @ np.random.default_rng(0).normal(size=20_000) > 0, 1, -1)
    model = fit(X, y, svm=CSVC(0.1), kernel=Linear(), solver=solver)
    assert compute_primal_objective(model, X, y) <= compute_dual_bound(X, y, 0.1) * (
        1 + RELATIVE_TOLERANCES[get_type_name(solver)]
    )


@pytest.mark.parametrize("solver", SOLVERS, ids=get_type_name)
def test_multiclass_and_jit(solver):
    X, y = make_blobs(900, 3, feature_count=8)
    expected = build_libsvm_estimator(CSVC(0.1), Linear()).fit(X, y).predict(X)
    settings = {"svm": CSVC(0.1), "kernel": Linear(), "solver": solver}
    traced = jax.jit(jaxsmo.train, static_argnames="n_classes")(X, y, n_classes=3, **settings)
    for model in (fit(X, y, **settings), traced):
        assert model.w.shape == (3, 8) and np.mean(model.predict(X) == expected) > 0.99


def test_textbook_pegasos_is_seeded_and_reports_finished():
    X, y = make_samples(900, 8)
    solver = Pegasos(batch=1, delay=0, epochs=2)
    first, same_key, other_key = (
        fit(X, y, kernel=Linear(), solver=solver, key=key) for key in (1, 1, 2)
    )
    assert (first.w == same_key.w).all() and (first.w != other_key.w).any()
    assert first.status == Status.FINISHED


@pytest.mark.parametrize("solver", SOLVERS, ids=get_type_name)
def test_unsupported_problem_error_suggests_smo(solver):
    X, y = make_samples(20)
    with pytest.raises(jaxsmo.InputError, match="linear kernel.*smo"):
        fit(X, y, solver=solver)
    with pytest.raises(ValueError, match="NuSVC.*smo"):
        jaxsmo.train(X, y, svm=jaxsmo.NuSVC(), kernel=Linear(), solver=solver)
