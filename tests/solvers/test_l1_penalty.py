"""The L1 penalty, against LIBLINEAR's objective and its optimality conditions."""

import numpy as np
import pytest
import scipy.sparse
from sklearn import svm as liblinear

import jaxsmo
from jaxsmo import CSVC, InputError
from jaxsmo.sklearn import LinearSVC
from tests.support.datasets import make_blobs, make_samples

L1 = CSVC(0.1, "squared_hinge", penalty="l1")


def compute_objective(model, X, y, weights):
    losses = np.maximum(0, 1 - y * model.decision_function(X)) ** 2
    bias = np.abs(model.intercept_).sum() / model.intercept_scaling
    return abs(model.coef_).sum() + bias + model.C * weights @ losses


@pytest.mark.parametrize(
    ("shape", "is_sparse", "options"),
    [
        ((400, 12), False, {"C": 0.02, "intercept_scaling": 3}),
        ((40, 300), False, {"C": 1}),
        ((200, 3000), True, {"C": 1, "fit_intercept": False}),
    ],
)
def test_reaches_liblinears_objective_with_exact_zeros(shape, is_sparse, options):
    (X, y), random = make_samples(*shape), np.random.default_rng(0)
    X = scipy.sparse.csr_matrix(X * (random.random(shape) < 0.01)) if is_sparse else X + 0.5
    weights = random.uniform(0.5, 2, len(y))
    actual = LinearSVC(penalty="l1", **options).fit(X, y, weights)
    expected = liblinear.LinearSVC(penalty="l1", tol=1e-7, max_iter=10**5, **options)
    objectives = [
        compute_objective(m, X, y, weights) for m in (actual, expected.fit(X, y, weights))
    ]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-5)
    counts = [np.count_nonzero(model.coef_) for model in (actual, expected)]
    assert counts[0] == pytest.approx(counts[1], rel=0.05) and counts[0] < shape[1]


def test_free_bias_meets_the_optimality_conditions():
    X, y = make_samples(150, 20)
    model = jaxsmo.fit(X + 2, y, svm=L1, solver=jaxsmo.Auto(1e-8))
    beta = 2 * L1.C * y * np.maximum(0, 1 - y * model.decision_function(X + 2))
    gradient, is_used = beta @ (X + 2), model.w != 0
    np.testing.assert_allclose(gradient[is_used], np.sign(model.w[is_used]), atol=1e-5)
    assert abs(gradient[~is_used]).max() <= 1 and abs(beta.sum()) < 1e-5


def test_commands_imply_liblinears_model(run_cli):
    X, y = make_blobs(120, 3, 30)
    np.savetxt("train.txt", np.c_[X, y])
    arguments = "train.txt", "--penalty", "l1", "--scale", "none", "--model", "model.npz"
    report = run_cli("fit", *arguments, "-C", 0.1, "--tol", 1e-7, "--json").json
    expected = liblinear.LinearSVC(penalty="l1", C=0.1, tol=1e-8, max_iter=10**5).fit(X, y).coef_
    np.testing.assert_allclose(report["w"], expected, atol=1e-4)
    assert report["nonzero_weights"] == np.count_nonzero(expected)
    run_cli("export", "model.npz", "model.liblinear")
    assert (
        jaxsmo.load("model.liblinear").svm.penalty == jaxsmo.load("model.npz").svm.penalty == "l1"
    )
    search = run_cli("tune", *arguments, "-C", "0.1,1", "--probability", "--intervals", "--json")
    assert search.json["best"]["score"] > 0.9


def test_unsupported_settings_are_refused():
    X, y = make_samples(40)
    for options, message in [
        ({"svm": CSVC(penalty="l1")}, "squared_hinge"),
        ({"svm": L1, "kernel": jaxsmo.RBF()}, "linear kernel"),
        ({"svm": L1, "solver": jaxsmo.Newton()}, "auto"),
        ({"svm": L1, "max_vectors": 5}, "max_vectors"),
    ]:
        with pytest.raises(InputError, match=message):
            jaxsmo.fit(X, y, **options)
    with pytest.raises(InputError, match="use fit"):
        jaxsmo.train(X, y, svm=L1, kernel=jaxsmo.Linear())
