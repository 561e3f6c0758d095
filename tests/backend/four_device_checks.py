"""Checks that need four devices. test_sharding.py runs them in a process with virtual ones."""

import re

import jax
import numpy as np
import pytest
import scipy.sparse
from jax.sharding import AxisType, PartitionSpec

import jaxsmo
from jaxsmo import CSVC, RBF, SMO, SVR, Linear, NuSVC, fit, train
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import compute_kkt_gap
from tests.support.settings import get_type_name


def shard_rows(array, axis_type=AxisType.Explicit, devices=4):
    mesh = jax.make_mesh((devices,), ("rows",), (axis_type,), devices=jax.devices()[:devices])
    return jax.device_put(array, jax.NamedSharding(mesh, PartitionSpec("rows")))


def compile_train(row_count, devices):
    X, y = (
        shard_rows(np.zeros(shape, "float32"), devices=devices)
        for shape in ((row_count, 20), row_count)
    )
    return jax.jit(train).lower(X, y, solver=SMO(memory=0)).compile()


@pytest.mark.parametrize(
    "svm", [CSVC(10), NuSVC(0.4), SVR(2), jaxsmo.OneClass(0.2)], ids=get_type_name
)
def test_uneven_row_count_matches_single_device(svm):
    X, y = make_samples(10_001 if isinstance(svm, CSVC) else 2_003, task=svm.task)
    single_device, sharded = (fit(X, y, svm=svm, devices=devices) for devices in (1, "all"))
    assert sharded.converged and sharded.objective == pytest.approx(
        single_device.objective, rel=1e-4
    )
    np.testing.assert_allclose(
        sharded.decision_function(X), single_device.decision_function(X), atol=0.02
    )


def test_multiclass_with_probabilities_on_three_devices():
    X, y = make_blobs(1001, 4)
    single_device, sharded = (fit(X, y, probability=True, devices=devices) for devices in (1, 3))
    assert sharded.objective == pytest.approx(single_device.objective, rel=1e-4)
    np.testing.assert_allclose(sharded.predict_proba(X), single_device.predict_proba(X), atol=0.05)


@pytest.mark.parametrize("kernel", [RBF(), Linear()], ids=get_type_name)
def test_cached_rows_and_linear_kernel_converge(kernel):
    X, y = make_samples(2_501, 240)
    model = fit(X, y, svm=CSVC(5 if isinstance(kernel, RBF) else 0.01), kernel=kernel, devices=4)
    assert model.converged and compute_kkt_gap(model, X, y) <= 2e-3


def test_sparse_rows_and_fewer_rows_than_devices():
    X = scipy.sparse.random_array((2401, 20_000), density=5e-3, format="csr", rng=0)
    y = np.arange(2401) % 2
    assert fit(X, y, devices=4).objective == pytest.approx(fit(X, y).objective, rel=1e-4)
    assert fit([[0], [1]], ["a", "b"], devices=4).predict([[0], [1]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("axis_type", [AxisType.Explicit, AxisType.Auto])
def test_train_preserves_input_sharding(axis_type):
    X, y = make_samples(2000)
    single_device = fit(X, y, kernel=jaxsmo.Polynomial(2))
    sharded = jax.jit(train)(shard_rows(X, axis_type), y, kernel=jaxsmo.Polynomial(2))
    assert sharded.converged and sharded.coef.addressable_shards[0].data.shape == (500,)
    assert float(sharded.objective) == pytest.approx(float(single_device.objective), rel=1e-4)
    np.testing.assert_allclose(
        sharded.decision_function(X[:50]), single_device.decision_function(X[:50]), atol=0.02
    )
    np.testing.assert_allclose(sharded.w, single_device.w, atol=0.02)


def test_multiclass_train_matches_single_device():
    X, y = make_blobs(600, 3)
    single_device, sharded = fit(X, y), train(shard_rows(X), y, n_classes=3)
    assert (np.asarray(sharded.predict(X)) == np.asarray(single_device.predict(X))).all()


def test_tune_distributes_folds_over_devices():
    single_device, sharded = (
        jaxsmo.tune(*make_samples(200), {"C": [1, 9], "gamma": [0.3]}, devices=devices)
        for devices in (1, 4)
    )
    assert [trial.scores for trial in sharded.trials] == [
        trial.scores for trial in single_device.trials
    ]


def test_memory_scales_with_devices_and_collectives_are_independent_of_rows():
    def get_memory_bytes(program):
        sizes = program.memory_analysis()
        return sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes

    def list_collectives(program):
        return sorted(
            re.findall(
                r"= (\S+|\(.*?\)) (all-\w+|collective-\w+|reduce-scatter)\(", program.as_text()
            )
        )

    single_device, sharded, larger = (
        compile_train(2**20, 1),
        compile_train(2**20, 4),
        compile_train(2**22, 4),
    )
    assert get_memory_bytes(sharded) < 0.3 * get_memory_bytes(single_device)
    assert list_collectives(sharded) and list_collectives(sharded) == list_collectives(larger)


def test_unsupported_sharding_is_rejected():
    X, y = make_samples(40)
    for options, message in [
        ({"solver": jaxsmo.SimplifiedSMO(), "devices": 2}, "smo"),
        ({"devices": 5}, "the 4"),
    ]:
        with pytest.raises(jaxsmo.InputError, match=message):
            fit(X, y, **options)
