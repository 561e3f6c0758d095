"""`max_vectors`: training on a Nyström approximation."""

import numpy as np
import pytest
from sklearn.svm import SVC

import jaxsmo
from jaxsmo.data.dataset import Dataset
from jaxsmo.kernels.nystroem import NystroemMatrix
from jaxsmo.runtime import progress
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.prepare import prepare
from tests.support.landmarks import (
    CLASSES,
    KERNEL,
    POINTS,
    TARGETS,
    TASKS,
    VECTOR_COUNT,
    X,
    Z,
    fit_exact,
    fit_landmarks,
    y,
)
from tests.support.oracle import (
    build_libsvm_estimator,
    compute_kernel_matrix,
    compute_kkt_gap,
    compute_libsvm_scores,
)
from tests.support.settings import get_type_name


def compute_nystroem_kernel(model, A, B):
    inverse = np.linalg.pinv(compute_kernel_matrix(model.kernel, model.vectors, model.vectors))
    left, right = (compute_kernel_matrix(model.kernel, rows, model.vectors) for rows in (A, B))
    return left @ inverse @ right.T


@pytest.mark.parametrize("svm", [*TASKS, jaxsmo.NuSVC(0.4)], ids=get_type_name)
def test_landmark_fit_matches_libsvm_on_nystroem_kernel(svm):
    targets = TARGETS if svm.task == "regression" else y
    model = fit_landmarks(X, targets, svm=svm)
    assert (len(model.vectors), model.reduced) == (VECTOR_COUNT, "landmarks")
    expected = build_libsvm_estimator(svm, jaxsmo.Precomputed()).fit(
        compute_nystroem_kernel(model, X, X), targets
    )
    scores = compute_libsvm_scores(expected, compute_nystroem_kernel(model, Z, X))
    np.testing.assert_allclose(model.decision_function(Z), scores, atol=1e-2)


def test_all_pairs_of_classes_share_the_landmarks(tmp_path):
    weights = 1.0 + np.arange(500) % 3
    jaxsmo.save(
        fit_landmarks(POINTS, CLASSES, weights=weights, probability=True), tmp_path / "model"
    )
    model = jaxsmo.load(tmp_path / "model")
    K = compute_nystroem_kernel(model, POINTS, POINTS)
    expected = SVC(kernel="precomputed", decision_function_shape="ovo", tol=1e-6)
    scores = expected.fit(K, CLASSES, weights).decision_function(K)
    np.testing.assert_allclose(model.pair_scores(POINTS), -scores, atol=1e-2)
    assert np.mean(model.predict_proba(POINTS).argmax(axis=1) == model.predict(POINTS)) > 0.95


def test_recomputed_features_match_stored_features():
    low_memory_solver = jaxsmo.Auto(memory=1000)
    config = TrainingConfig(
        kernel=KERNEL, solver=low_memory_solver, scale="none", max_vectors=VECTOR_COUNT
    )
    matrix = prepare(Dataset.from_arrays(X, y, None, "classification"), config).matrix
    assert isinstance(matrix.get_features()._X, NystroemMatrix)
    scores = fit_landmarks(solver=low_memory_solver).decision_function(Z)
    np.testing.assert_allclose(scores, fit_landmarks().decision_function(Z), atol=5e-3)


def test_zero_weight_rows_do_not_affect_landmarks():
    weights = np.arange(500) >= 20
    moved = fit_landmarks(np.where(weights[:, None], X, 9), y, weights=weights)
    np.testing.assert_allclose(moved.vectors, fit_landmarks(weights=weights).vectors)


def test_max_vectors_equal_to_row_count_is_exact():
    model = fit_landmarks(max_vectors=500)
    assert model.reduced is None and compute_kkt_gap(model, X, y) < 2e-3


def test_invalid_max_vectors_is_rejected():
    with pytest.raises(jaxsmo.InputError, match="max_vectors must be a whole number from 1"):
        fit_landmarks(max_vectors=0)
    with pytest.raises(jaxsmo.InputError, match="max_vectors=24 needs features"):
        fit_landmarks(X @ X.T, kernel=jaxsmo.Precomputed())


def test_tune_applies_max_vectors_to_each_fold():
    folds = np.arange(500) % 2
    search = jaxsmo.tune(X, y, {"C": [1, 3]}, kernel=KERNEL, folds=folds, max_vectors=VECTOR_COUNT)
    fold_model = fit_landmarks(svm=search.best.svm, weights=folds)
    assert search.best.scores[0] == pytest.approx(np.mean(fold_model.predict(X[::2]) == y[::2]))
    assert search.model.reduced == "landmarks"


def test_long_exact_fit_suggests_max_vectors(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LONG_SECONDS", 0)
    for train, is_suggested in ((fit_exact, True), (fit_landmarks, False)):
        train(progress=True)
        assert ("--max-vectors" in capsys.readouterr().err) == is_suggested
