"""The estimators, against scikit-learn's checks and its own SVMs."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import config_context
from sklearn import svm as sklearn_svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxsmo import sklearn as estimators
from tests.support.datasets import make_blobs, make_samples

KERNEL_ESTIMATORS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
LINEAR_ESTIMATORS = ["LinearSVC", "LinearSVR"]


def get_expected_failures(estimator):
    """scikit-learn marks this check as an expected failure for its own NuSVC too."""
    reason = "a class weight ratio of 1e7 makes almost every nu infeasible"
    return (
        {"check_class_weight_classifiers": reason}
        if isinstance(estimator, estimators.NuSVC)
        else {}
    )


@parametrize_with_checks(
    [getattr(estimators, name)() for name in KERNEL_ESTIMATORS + LINEAR_ESTIMATORS],
    expected_failed_checks=get_expected_failures,
)
def test_sklearn_estimator_checks(estimator, check):
    if isinstance(estimator, estimators.NuSVC) and "equivalence" in repr(check):
        estimator = estimators.NuSVC(nu=0.3)  # nu > 0.35 is infeasible on this check's data
    check(estimator)


@pytest.mark.parametrize("name", KERNEL_ESTIMATORS)
def test_parameters_and_defaults_match_sklearn(name):
    actual, expected = (
        getattr(estimators, name)().get_params(),
        getattr(sklearn_svm, name)().get_params(),
    )
    assert actual | {"probability": 0} == expected | {"probability": 0}


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    ("name", "class_count"), [*((name, 2) for name in KERNEL_ESTIMATORS), ("SVC", 4), ("NuSVC", 3)]
)
def test_fitted_attributes_match_sklearn(name, class_count, kernel):
    X, y = make_samples(60, task="regression") if "SVR" in name else make_blobs(60, class_count)
    X += 2
    actual, expected = (
        getattr(module, name)(kernel=kernel, tol=1e-8).fit(X, y)
        for module in (estimators, sklearn_svm)
    )
    names = (
        "support_ support_vectors_ dual_coef_ intercept_ coef_ n_support_ classes_ class_weight_ "
        "offset_ shape_fit_ fit_status_"
    )
    for attribute in names.split():
        assert hasattr(actual, attribute) == hasattr(expected, attribute), attribute
        if hasattr(expected, attribute):
            actual_value, expected_value = getattr(actual, attribute), getattr(expected, attribute)
            assert np.shape(actual_value) == np.shape(expected_value), attribute
            np.testing.assert_allclose(actual_value, expected_value, atol=2e-3, err_msg=attribute)
    assert np.shape(actual.n_iter_) == np.shape(expected.n_iter_)


@pytest.mark.parametrize(
    "options",
    [
        {"decision_function_shape": "ovo"},
        {"break_ties": True},
        {"kernel": laplacian_kernel},
        {"gamma": "auto", "class_weight": "balanced"},
    ],
)
def test_options_match_scikit_learn(options):
    X, y = make_blobs(61, 4, feature_count=2)
    actual, expected = (
        module.SVC(tol=1e-7, **options).fit(X, y) for module in (estimators, sklearn_svm)
    )
    np.testing.assert_allclose(
        actual.decision_function(X), expected.decision_function(X), atol=1e-4
    )
    assert (actual.predict(X) == expected.predict(X)).all()


def test_sparse_input_gives_sparse_attributes():
    X, y = make_samples(60)
    actual = estimators.SVC(kernel="linear").fit(scipy.sparse.csr_array(X), y)
    assert all(
        map(scipy.sparse.issparse, [actual.support_vectors_, actual.dual_coef_, actual.coef_])
    )
    np.testing.assert_allclose(
        actual.coef_.toarray(), estimators.SVC(kernel="linear").fit(X, y).coef_, atol=1e-8
    )


def test_sparse_attribute_types_match_sklearn():
    X, y = make_samples(60)
    actual = estimators.SVC(kernel="linear").fit(scipy.sparse.csr_matrix(X), y)
    expected = sklearn_svm.SVC(kernel="linear").fit(scipy.sparse.csr_matrix(X), y)
    assert type(actual.dual_coef_) is type(expected.dual_coef_)
    product = actual.dual_coef_ * actual.support_vectors_
    np.testing.assert_allclose(product.toarray(), expected.coef_.toarray(), atol=2e-3)
    assert estimators.SVC().fit(X, y)._gamma == pytest.approx(sklearn_svm.SVC().fit(X, y)._gamma)


def test_deprecated_probability_default_disables_calibration():
    model = estimators.SVC(**sklearn_svm.SVC().get_params() | {"probability": "deprecated"}).fit(
        *make_samples(60)
    )
    assert model.model_.platt is None and not hasattr(model, "predict_proba")


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning):
        assert estimators.SVC(max_iter=1, C=100).fit(*make_samples(60)).fit_status_ == 1


def test_pipelines_searches_calibration_and_pickles():
    X, y = make_blobs(90, 3)
    X, y = pd.DataFrame(X, columns=list("abcd")), pd.Series(np.array(["x", "y", "z"])[y])
    searches = [
        GridSearchCV(
            make_pipeline(StandardScaler(), module.SVC()), {"svc__C": [0.01, 1]}, cv=3, n_jobs=2
        ).fit(X, y)
        for module in (estimators, sklearn_svm)
    ]
    np.testing.assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))
    calibrated = CalibratedClassifierCV(estimators.SVC(), cv=3).fit(X, y)
    assert calibrated.score(X, y) > 0.8
    model = clone(estimators.SVC(probability=True, random_state=0)).fit(X, y)
    assert (model.predict_proba(X) == pickle.loads(pickle.dumps(model)).predict_proba(X)).all()
    assert model.feature_names_in_.tolist() == list("abcd")


@pytest.mark.parametrize("name", KERNEL_ESTIMATORS + LINEAR_ESTIMATORS)
def test_sample_weight_is_routed_and_may_be_a_scalar(name):
    X, y = make_samples(60)
    scaled, weights = StandardScaler().fit_transform(X), np.full(60, 2.0)
    expected = getattr(estimators, name)().fit(scaled, y, weights)
    scalar = getattr(estimators, name)().fit(scaled, y, sample_weight=2.0)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), getattr(estimators, name)())
        routed = pipeline.fit(X, y, sample_weight=weights)[-1]
    attribute = "coef_" if name in LINEAR_ESTIMATORS else "dual_coef_"
    for model in (scalar, routed):
        np.testing.assert_allclose(
            getattr(model, attribute), getattr(expected, attribute), atol=1e-5
        )


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "LinearSVC"])
def test_one_row_per_class(name):
    X, y = np.eye(51), np.arange(51)
    with pytest.warns(UserWarning, match="number of unique classes"):
        model = getattr(estimators, name)().fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y, strict=True)
