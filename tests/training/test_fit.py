"""`fit`: formulations, classes, weights, sparse input and validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import jaxsmo
from jaxsmo import CSVC, RBF, SVR, InputError, Linear, NuSVC, OneClass, Polynomial, Sigmoid, fit
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import build_libsvm_estimator, compute_libsvm_scores
from tests.support.settings import FORMULATIONS, get_type_name


def make_column(*values):
    return np.array(values, float)[:, None]


SMALL_X, SMALL_Y = make_column(0, 1, 2, 3), [0, 0, 0, 1]


@pytest.mark.parametrize("row_count", [100, 1500])
@pytest.mark.parametrize("svm", FORMULATIONS, ids=get_type_name)
def test_each_formulation_with_weights_matches_libsvm(svm, row_count):
    X, y = make_samples(row_count, task=svm.task)
    weights = np.random.default_rng(1).uniform(0.5, 2, row_count)
    model = fit(X, y, svm=svm, kernel=RBF(0.3), weights=weights)
    expected = build_libsvm_estimator(svm, RBF(0.3)).fit(X, y, sample_weight=weights)
    assert model.converged and len(model.vectors) == model.n_support
    np.testing.assert_allclose(
        model.decision_function(X), compute_libsvm_scores(expected, X), atol=5e-3
    )


@pytest.mark.parametrize(
    "kernel", [Linear(), Polynomial(), RBF(), Sigmoid(0.02, -0.5)], ids=get_type_name
)
def test_multiclass_with_text_labels_matches_libsvm(kernel):
    X, y = make_blobs(200, 5)
    y = np.array(list("edcba"))[y]
    model = fit(X, y, kernel=kernel, class_weight={"a": 3})
    expected = build_libsvm_estimator(
        CSVC(), kernel, class_weight={"a": 3}, decision_function_shape="ovo"
    ).fit(X, y)
    np.testing.assert_allclose(model.pair_scores(X), -expected.decision_function(X), atol=0.02)
    assert (model.predict(X) == expected.predict(X)).all()


@pytest.mark.parametrize("to_matrix", [np.asarray, scipy.sparse.csr_array])
def test_zero_weights_do_not_shift_indices(to_matrix):
    X = to_matrix(make_column(-9, -8, -1, 1, 8))
    model = fit(X, [0, 0, 0, 1, 1], svm=CSVC(10), kernel=Linear(), weights=[0, 0, 1, 1, 1])
    assert model.support.tolist() == [2, 3]


def test_zero_weight_class_is_never_predicted():
    X = make_column(0, 1, 10, 11, 20, 21)
    model = fit(X, [0, 0, 1, 1, 2, 2], kernel=Linear(), weights=[0, 0, 1, 1, 1, 1])
    assert model.predict(X).tolist() == [1, 1, 1, 1, 2, 2]


@pytest.mark.parametrize(
    "options", [{}, {"class_weight": "balanced"}, {"scale": "standard"}], ids=str
)
def test_integer_weight_equals_row_repetition(options):
    X, y, weights = make_column(0, 1, 2, 9), np.array([0, 1, 0, 1]), [5, 1, 1, 1]
    weighted = fit(X, y, weights=weights, **options)
    repeated = fit(X.repeat(weights, axis=0), y.repeat(weights), **options)
    np.testing.assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), atol=1e-9
    )


def test_multiclass_keeps_class_weights():
    model = fit(make_column(0, 0, 0, 5), [0, 0, 1, 2], kernel=Linear(), class_weight={1: 10})
    assert model.predict([[0]]).tolist() == [1]


def test_model_without_support_vectors_predicts_bias(tmp_path):
    model = fit(make_column(0, 1, 2, 3), [5, 5, 5, 5.6], svm=SVR(epsilon=1))
    jaxsmo.save(model, tmp_path / "model")
    assert model.n_support == 0
    assert jaxsmo.load(tmp_path / "model").predict([[7]]) == pytest.approx(5.3)


def test_tolerance_scales_with_the_problem():
    X, y = make_samples(100, task="regression")
    scaled, unscaled = (
        fit(X, unit * y, svm=SVR(unit, 0.1 * unit)).predict(X) / unit for unit in (1e-6, 1)
    )
    np.testing.assert_allclose(scaled, unscaled, atol=0.02)
    scaled, unscaled = (
        fit(X, svm=OneClass(nu)).decision_function(X) / (100 * nu) for nu in (1e-6, 1e-2)
    )
    np.testing.assert_allclose(scaled, unscaled, atol=2e-3)


def test_fractional_labels_are_classes():
    X = make_column(0, 1, 5, 6)
    assert fit(X, [0.2, 0.2, 0.7, 0.7]).predict(X).tolist() == [0.2, 0.2, 0.7, 0.7]


def test_constant_features_default_to_unit_gamma():
    model = fit(np.full((6, 2), 0.1), [0, 0, 0, 0, 1, 1])
    assert model.kernel.gamma == 1 and model.predict([[0.1, 0.1]]).tolist() == [0]


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("kernel", [RBF(), Linear()], ids=get_type_name)
def test_wide_sparse_input_matches_libsvm(kernel, class_count):
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 40, 1500)
    lengths[5] = 3000
    rows = np.repeat(np.arange(1500), lengths).astype(np.int32)
    columns = (rng.random(len(rows)) ** 5 * 2_000_000).astype(np.int32)
    X = scipy.sparse.csr_array((rng.random(len(rows)), (rows, columns)), (1500, 2_000_000))
    y = rng.integers(0, class_count, 1200)
    # The long row amplifies the solver's residual error.
    model = fit(X[:1200], y, kernel=kernel, solver=jaxsmo.Auto(tol=1e-4))
    expected = build_libsvm_estimator(CSVC(), kernel, decision_function_shape="ovo").fit(
        X[:1200], y
    )
    scores = expected.decision_function(X).reshape(1500, -1) * (1 if class_count == 2 else -1)
    assert scipy.sparse.issparse(model.vectors)
    np.testing.assert_allclose(model.pair_scores(X), scores, atol=0.005)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler()), ("range", MinMaxScaler((-1, 1)))]
)
def test_scaling_is_fitted_on_training_rows_and_pickled(scale, scaler):
    X, y = make_samples(100)
    X = X * [1, 100, 0.01, 5] + 7
    model = pickle.loads(pickle.dumps(fit(X, y, scale=scale)))
    expected = build_libsvm_estimator(CSVC(), RBF()).fit(scaler.fit_transform(X), y)
    assert model.decision_function(X[:1]) == pytest.approx(
        expected.decision_function(scaler.transform(X[:1])), abs=5e-3
    )


@pytest.mark.parametrize("trainer", [fit, jaxsmo.train])
def test_nu_svc_accepts_constant_label_column(trainer):
    X, y = make_samples(100)
    labels = np.column_stack([y > 0, 0 * y, 1 + 0 * y])
    model = trainer(X, labels, svm=NuSVC(0.3))
    assert model.converged and (model.predict(X)[:, 1:] == labels[:, 1:]).all()
    expected = build_libsvm_estimator(NuSVC(0.3), RBF()).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X)[:, 0], expected, atol=0.01)


def test_many_text_labels_are_classes():
    X, _ = make_samples(119)
    names = np.array([f"person {row // 2}" for row in range(119)])
    assert len(fit(X, names).classes) == 60


def test_no_margin_error_names_the_class_pair():
    X, y = make_blobs(120, 6)
    X[y == 4] = X[y == 2]
    with pytest.raises(InputError, match="classes 2 and 4: .*no margin"):
        fit(X, y, svm=NuSVC(0.5))


def test_dataframe_columns_are_matched_by_name():
    X, y = make_samples(100)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = fit(frame, y)
    assert (model.predict(frame[list("dcba")]) == model.predict(X)).all()
    with pytest.raises(InputError, match="lacks the column 'd'"):
        model.predict(frame.rename(columns={"d": "e"}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": make_column(0, 1, np.nan, 3)}, r"X\[2, 0\] is nan"),
        ({"X": scipy.sparse.csr_array(make_column(0, np.inf, 2, 3))}, r"X\[1, 0\] is inf"),
        ({"X": [0, 1, 2, 3]}, "shape"),
        ({"X": [["a"]] * 4}, "real numbers"),
        ({"y": [0, 1]}, r"shape \(4,\)"),
        ({"y": [1, 1, 1, 1]}, "two classes"),
        ({"y": [0, 1, np.nan, 1]}, r"y\[2\]"),
        ({"y": ["a", None, "b", "b"]}, "missing label"),
        ({"y": ["a", np.nan, "b", "b"]}, "missing label"),
        ({"y": None}, "needs y"),
        ({"weights": [1, -1, 1, 1]}, "negative"),
        ({"weights": [1, 1, 1, 0]}, "positive weight"),
        ({"class_weight": {2: 1}}, "names 2"),
        ({"svm": CSVC(-1)}, "C must be"),
        ({"svm": NuSVC(0.6)}, "0 < nu <= 0.5"),
        ({"svm": SVR(), "probability": True}, "needs a classifier"),
        ({"kernel": RBF(1, spread=1)}, "not both"),
        ({"kernel": "rbf"}, r"RBF\(\)"),
        ({"kernel": RBF}, r"RBF\(\)"),
        ({"kernel": jaxsmo.Precomputed()}, "square"),
        ({"X": np.tri(4), "kernel": jaxsmo.Precomputed()}, r"symmetric, but X\[0, 1\] is 0"),
        ({"X": -SMALL_X, "kernel": jaxsmo.ChiSquared()}, r"X\[1, 0\] is -1.*negative"),
        ({"multiclass": "all"}, '"ovo" or "ovr"'),
        ({"y": np.full((4, 2), 3)}, "zeros and ones"),
        ({"kernel": lambda A, B: np.asarray(A) @ np.asarray(B).T}, "JAX"),
        ({"kernel": lambda A, B: (A * A).sum()}, "shape"),
        ({"X": np.zeros((50_000, 1)), "y": np.arange(50_000)}, "regression"),
    ],
)
def test_invalid_input_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(**{"X": SMALL_X, "y": SMALL_Y} | arguments)
