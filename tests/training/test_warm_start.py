"""`resume`: starting from a previous model."""

import numpy as np
import pytest

import jaxsmo
from tests.support.landmarks import (
    CLASSES,
    KERNEL,
    POINTS,
    TARGETS,
    Z_LABELS,
    X,
    Z,
    fit_exact,
    fit_landmarks,
    y,
)
from tests.support.oracle import compute_kernel_matrix, compute_kkt_gap


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize(
    ("rows", "targets", "svm"),
    [(X, y, jaxsmo.CSVC(3)), (POINTS, CLASSES, jaxsmo.CSVC(3)), (X, TARGETS, jaxsmo.SVR())],
    ids=["binary", "multiclass", "regression"],
)
def test_resuming_on_more_rows_in_another_order(rows, targets, svm, scale):
    previous = fit_exact(rows[:4:-1], targets[:4:-1], svm=svm, scale=scale)
    cold_start, resumed = (
        fit_exact(rows, targets, svm=svm, scale=scale, resume=r) for r in (None, previous)
    )
    assert resumed.converged and resumed.objective == pytest.approx(cold_start.objective, rel=1e-5)
    assert resumed.step_counts.sum() < 0.8 * cold_start.step_counts.sum()


@pytest.mark.parametrize("rows", [slice(0, 500), slice(300, 800)], ids=["overlapping", "apart"])
def test_resuming_on_other_rows_reaches_their_optimum(rows):
    data = np.concatenate([X[:300], Z])[rows], np.append(y[:300], Z_LABELS)[rows]
    assert compute_kkt_gap(fit_exact(*data, resume=fit_exact()), *data) < 2e-3


def test_resuming_a_precomputed_kernel_on_added_rows():
    K, kernel = compute_kernel_matrix(KERNEL, X, X), jaxsmo.Precomputed()
    previous = fit_exact(K[:495, :495], y[:495], kernel=kernel)
    resumed, cold_start = fit_exact(K, kernel=kernel, resume=previous), fit_exact()
    assert resumed.objective == pytest.approx(cold_start.objective, rel=1e-5)
    assert resumed.steps < 0.8 * cold_start.steps


def test_incompatible_model_cannot_be_resumed():
    for data, previous, message in [
        ((X, y), fit_landmarks(), "not training rows"),
        ((X, y + 1), fit_exact(), r"classes are \(-1, 1\), not \(0, 2\)"),
        ((X[:, :3], y), fit_exact(), "has 4 features, and X 3"),
    ]:
        with pytest.raises(jaxsmo.InputError, match=message):
            fit_exact(*data, resume=previous)
