"""Training with a GPU's device configuration, on any backend."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.svm import SVC

import jaxsmo
from jaxsmo import CSVC, RBF, SMO, Linear, train
from jaxsmo.cli.runtime import describe_device
from tests.support.datasets import make_samples
from tests.support.environment import lower_for_cuda, needs_gpu
from tests.support.oracle import compute_kkt_gap
from tests.support.settings import get_type_name


@needs_gpu
def test_small_sparse_and_linear_problems_run_on_the_cpu():
    X, y = make_samples(20_000, 20)
    assert jaxsmo.fit(X, y).platform == "gpu" and "pallas" in describe_device("gpu")
    for model in (jaxsmo.fit(X[:300], y[:300]), jaxsmo.fit(X, y, kernel=Linear())):
        assert describe_device(model.platform).startswith("cpu (")


def test_newton_batch_size_accounts_for_hessian_memory(use_gpu_config):
    use_gpu_config(memory=2**33)
    size = jaxsmo.Newton().get_lockstep_size(10, (1000, 8000))
    assert size * 8 * 8000**2 * 4 <= 2**33 < 10 * 8 * 8000**2 * 4


def test_large_C_keeps_float32(use_gpu_config):
    use_gpu_config()
    X, y = make_samples(2000, 54)
    X[:, 2:-1] *= 0.2
    model = jaxsmo.fit(X, y, svm=CSVC(1000), kernel=RBF(0.02))
    assert model.precision == "float32" and model.converged and compute_kkt_gap(model, X, y) <= 2e-3


def test_train_batches_class_pairs(use_gpu_config):
    use_gpu_config(max_batch_size=4)
    X, y = make_classification(80, 8, n_informative=6, n_classes=4, random_state=0)
    assert "tensor<3x80x80xf64>" in lower_for_cuda(lambda X: train(X, y, n_classes=4), X)
    expected = SVC(tol=1e-6, decision_function_shape="ovo").fit(X, y).decision_function(X)
    np.testing.assert_allclose(train(X, y, n_classes=4).pair_scores(X), -expected, atol=5e-3)


@pytest.mark.parametrize(
    ("kernel", "solver"),
    [
        (RBF(), SMO()),
        (Linear(), SMO()),
        (lambda A, B: (A @ B.T) ** 2, SMO()),
        *((Linear(), solver()) for solver in (jaxsmo.Newton, jaxsmo.Pegasos, jaxsmo.CuttingPlane)),
    ],
    ids=get_type_name,
)
def test_every_cuda_dot_uses_highest_precision(use_gpu_config, kernel, solver):
    use_gpu_config()
    X, y = make_samples(3000, 240)

    def sum_scores(X):
        return train(X, y, kernel=kernel, solver=solver).decision_function(X).sum()

    text = lower_for_cuda(jax.value_and_grad(sum_scores) if solver.exact else sum_scores, X)
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products and all("precision = [HIGHEST, HIGHEST]" in product for product in products)


@pytest.mark.parametrize("shape", [(3000, 6), (1100, 600)])
def test_gpu_tile_sizes_reach_the_optimum(use_gpu_config, shape):
    use_gpu_config()
    X, y = make_samples(*shape)
    model = jaxsmo.fit(X, y, svm=CSVC(10))
    assert model.converged and compute_kkt_gap(model, X, y) <= 2e-3


@pytest.mark.parametrize(
    ("row_count", "kernel"),
    [(300, RBF()), (2400, RBF()), (600, Linear())],
    ids=["small", "large", "w"],
)
def test_class_pairs_match_libsvm(use_gpu_config, row_count, kernel):
    use_gpu_config()
    X, y = make_classification(row_count, 8, n_informative=6, n_classes=4, random_state=0)
    model = jaxsmo.fit(X, y, kernel=kernel, probability=True)
    estimator = SVC(
        kernel=get_type_name(kernel).lower(), tol=1e-6, decision_function_shape="ovo"
    ).fit(X, y)
    assert model.converged
    np.testing.assert_allclose(model.pair_scores(X), -estimator.decision_function(X), atol=0.02)
    assert np.mean(model.predict_proba(X).argmax(axis=1) == model.predict(X)) > 0.9


def test_folds_match_libsvm(use_gpu_config):
    use_gpu_config()
    X, y = make_samples(900)
    grid = {"C": [0.5, 20], "gamma": [0.05, 0.5]}
    search = jaxsmo.tune(X, y, grid, folds=3, refit=False)
    assert len(search.trials) == 4
    for trial in search.trials:
        estimator = SVC(C=trial.svm.C, gamma=trial.kernel.gamma)
        expected = cross_val_score(estimator, X, y, cv=PredefinedSplit(search.folds))
        np.testing.assert_allclose(trial.scores, expected, atol=0.004)


@pytest.mark.parametrize("solver", [SMO(), jaxsmo.Newton(), jaxsmo.Pegasos()], ids=get_type_name)
def test_vmap_does_not_copy_data_per_solve(use_gpu_config, solver):
    use_gpu_config(working_set_size=256)
    X, y = make_samples(3000, 37)
    batch = jax.vmap(lambda C: train(X, y, svm=CSVC(C), kernel=Linear(), solver=solver).bias)
    text = lower_for_cuda(batch, jnp.arange(1.0, 6))
    assert re.search(r"tensor<5x\d+x37x", text)  # one tile per solve
    assert "tensor<5x3000x37x" not in text


def test_vmap_of_train_solves_in_lockstep(use_gpu_config):
    use_gpu_config(working_set_size=256)
    X, y = make_samples(900)
    C_values = jnp.array([[0.1, 1], [3, 30]])
    models = jax.jit(jax.vmap(jax.vmap(lambda C: train(X, y, svm=CSVC(C)))))(C_values)
    for index in np.ndindex(2, 2):
        model = jax.tree.map(lambda array, index=index: array[index], models)
        assert model.converged and compute_kkt_gap(model, X, y) <= 2e-3
