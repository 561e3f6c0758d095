"""The default solver against LIBSVM, and against the KKT conditions recomputed in float64."""

import jax
import numpy as np
import pytest

import jaxsmo
from jaxsmo import CSVC, RBF, SMO, Linear, Polynomial, Sigmoid, Status, fit
from jaxsmo.solvers.pair_update import Variable, update_pair
from tests.support.datasets import load_course_data, make_samples
from tests.support.oracle import (
    build_libsvm_estimator,
    compute_kkt_gap,
    compute_kkt_gap_and_objective,
    compute_libsvm_objective,
)
from tests.support.settings import QUADRATIC_KERNEL

COURSE_CASES = [
    ("iris-virginica", "iris-virginica", 1, Linear()),
    ("iris-versicolor", "iris-versicolor", 1, Linear()),
    ("iris-versicolor", "iris-versicolor", 1, QUADRATIC_KERNEL),
    ("iris-versicolor", "iris-versicolor", 1, RBF(spread=1)),
    ("concrete-train", "concrete-test", 10, Linear()),
    ("concrete-train", "concrete-test", 10, QUADRATIC_KERNEL),
    ("concrete-train", "concrete-test", 100, RBF(spread=0.5)),
]


@pytest.mark.parametrize(("train", "test", "C", "kernel"), COURSE_CASES)
def test_course_cases_match_libsvm(train, test, C, kernel):
    (X, y), (Z, _) = load_course_data(train), load_course_data(test)
    model, expected = (
        fit(X, y, svm=CSVC(C), kernel=kernel),
        build_libsvm_estimator(CSVC(C), kernel).fit(X, y),
    )
    gap, objective = compute_kkt_gap_and_objective(model, X, y)
    assert model.converged and gap <= 2e-3
    assert model.objective == pytest.approx(objective, rel=1e-5)
    assert objective == pytest.approx(compute_libsvm_objective(expected, model.kernel), rel=1e-4)
    assert model.bias == pytest.approx(expected.intercept_[0], abs=0.02)
    assert (model.predict(Z) == expected.predict(Z)).all()


def test_pair_update_matches_textbook_formula():
    rng = np.random.default_rng(0)
    (yi, yj), (ai, aj) = rng.choice([-1, 1], (2, 500)), rng.uniform(0, 2, (2, 500))
    (Ei, Ej), kappa, C = rng.normal(size=(2, 500)), rng.uniform(0.1, 3, 500), 2
    L = np.where(yi != yj, np.maximum(0, aj - ai), np.maximum(0, ai + aj - C))
    H = np.where(yi != yj, np.minimum(C, C - ai + aj), np.minimum(C, ai + aj))
    new_j = np.clip(aj + yj * (Ei - Ej) / kappa, L, H)
    i, j = (
        Variable(y * a, np.minimum(0, y * C), np.maximum(0, y * C)) for y, a in [(yi, ai), (yj, aj)]
    )
    actual_i, actual_j = jax.jit(update_pair)(i, j, Ej - Ei, kappa)
    np.testing.assert_allclose(yj * actual_j, new_j, atol=1e-5)
    np.testing.assert_allclose(yi * actual_i, ai + yi * yj * (aj - new_j), atol=1e-5)


@pytest.mark.parametrize("seed", range(16))
def test_converged_status_is_correct_on_ill_conditioned_data(seed):
    """Offsets, discrete values, outliers and large C all amplify float32 rounding errors."""
    rng = np.random.default_rng(seed)
    X, y = make_samples(int(rng.integers(2100, 3000)), 6, seed)
    X = [X, X + 300, np.round(X), X * rng.lognormal(0, 1, (len(X), 1))][seed % 4]
    weights = rng.choice([0, 0.3, 1, 4], len(y))
    settings = {
        "svm": CSVC(10 ** rng.uniform(-1, 2.5)),
        "kernel": RBF(10 ** rng.uniform(-3, 0.5)),
    }
    model = fit(X, y, weights=weights, **settings)
    gap, objective = compute_kkt_gap_and_objective(model, X, y, weights)
    assert model.converged and gap <= 2e-3
    assert model.objective == pytest.approx(objective, rel=1e-4)


def test_float32_steps_preserve_equality_constraint():
    X, y = make_samples(2300)
    model = fit(X, y, svm=CSVC(100), kernel=RBF(0.3))
    assert model.precision == "float32" and abs(model.coef.sum()) < 1e-7


def test_long_solve_with_shrinking_reaches_the_optimum():
    X, y = make_samples(9000, 100, seed=1)
    X[:, 2:-1] *= 0.05
    model = fit(X, y, svm=CSVC(300), kernel=RBF(0.5))
    assert model.converged and compute_kkt_gap(model, X, y) <= 2e-3


def test_result_is_independent_of_thread_count(monkeypatch):
    X, y = make_samples(2500, 6)
    parallel = fit(X, y, svm=CSVC(30), solver=SMO(memory=0))
    monkeypatch.setattr("jaxsmo.kernels.blocks.count_available_threads", lambda: 1)
    np.testing.assert_array_equal(fit(X, y, svm=CSVC(30), solver=SMO(memory=0)).coef, parallel.coef)


def test_tight_tolerance_is_met():
    X, y = make_samples(2500, 6)
    assert compute_kkt_gap(fit(X, y, solver=SMO(tol=1e-9)), X, y) <= 2e-9


@pytest.mark.parametrize("solver", [SMO(), jaxsmo.Newton(), jaxsmo.SimplifiedSMO()], ids=str)
def test_every_alpha_at_a_bound(solver):
    model = fit(
        [[1], [2], [5], [8]], [-1, -1, 1, 1], svm=CSVC(0.01), kernel=Linear(), solver=solver
    )
    assert (model.w[0], model.bias) == pytest.approx((0.1, -0.45))


def test_equal_points_with_opposite_labels():
    X, y = np.full((4, 1), 2.0), [-1, 1, -1, 1]
    model = fit(X, y)
    assert model.alpha.tolist() == [1, 1, 1, 1] and model.bias == pytest.approx(0)
    with pytest.raises(jaxsmo.InputError, match="no margin"):
        fit(X, y, svm=jaxsmo.NuSVC())


def test_negative_curvature_steps_to_the_bound():
    model = fit([[1], [3]], [-1, 1], kernel=Sigmoid(gamma=1))
    assert model.converged and model.alpha.tolist() == [1, 1]


@pytest.mark.parametrize("trainer", [fit, jaxsmo.train])
def test_large_feature_offset_changes_no_prediction(trainer):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y, far = np.where(np.hypot(*X.T) > 1.1, 1, -1), (X + 1e4).astype(np.float32)
    near = far - np.float32(1e4)
    predictions = [trainer(Z, y, kernel=RBF(1.0)).predict(Z) for Z in (near, far)]
    np.testing.assert_array_equal(*predictions)


@pytest.mark.parametrize("row_count", [200, 700])
def test_huge_C_with_a_tiny_gamma(row_count):
    X, y = make_samples(row_count)
    model = fit(X.astype(np.float32), y, svm=CSVC(1e5), kernel=RBF(1e-3))
    assert model.converged and compute_kkt_gap(model, X.astype(np.float32), y) <= 2e-3


def test_large_kernel_values_are_solved_or_reported():
    X, y = [[100], [200], [300], [400]], np.array([-1, -1, 1, 1])
    assert (fit(X, y, kernel=Polynomial(9, 1.0)).predict(X) == y).all()
    with pytest.raises(jaxsmo.InputError, match="overflow"):
        fit(X, y, kernel=Polynomial(90, 1.0))
    assert jaxsmo.train(np.float32(X), y, kernel=Polynomial(9, 1.0)).status == Status.PRECISION
    assert jaxsmo.train(np.float32(X), y, kernel=Polynomial(90, 1.0)).status == Status.OVERFLOW


def test_step_limit_warns():
    with pytest.warns(jaxsmo.ConvergenceWarning, match="step limit"):
        assert fit(*make_samples(40), solver=SMO(max_steps=2)).status == Status.STEP_LIMIT


def test_result_is_independent_of_row_order():
    X, y = make_samples(100)
    assert fit(X, y).decision_function(X) == pytest.approx(
        fit(X[::-1], y[::-1]).decision_function(X), abs=1e-12
    )
    two_rows = np.array([[0.0], [1.0]])
    for order in ([0, 1], [1, 0]):
        assert fit(two_rows[order], order, kernel=Linear()).decision_function(
            two_rows
        ).tolist() == pytest.approx([-0.5, 0.5])


def test_time_limit_returns_resumable_model(tmp_path):
    X, y = make_samples(2500, 6)
    settings = {"svm": CSVC(100), "kernel": RBF(0.5)}
    complete = fit(X, y, **settings)
    with pytest.warns(jaxsmo.ConvergenceWarning, match="time limit"):
        partial = fit(X, y, time_limit=1e-3, **settings)
    assert partial.status == Status.INTERRUPTED and 0 < partial.objective < complete.objective
    assert partial.objective == pytest.approx(
        compute_kkt_gap_and_objective(partial, X, y)[1], rel=1e-4
    )
    assert fit(X, y, resume=partial, **settings).objective == pytest.approx(
        complete.objective, rel=1e-5
    )
    path = jaxsmo.save(complete, tmp_path / "model.npz")
    assert fit(X, y, resume=str(path), **settings).steps < complete.steps / 10
