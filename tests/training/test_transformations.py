"""`train` inside JAX's transformations, and under its strict settings."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import jaxsmo
from jaxsmo import CSVC, RBF, SMO, fit, train
from tests.support.datasets import make_samples
from tests.support.oracle import build_libsvm_estimator, compute_libsvm_scores
from tests.support.settings import FORMULATIONS, get_type_name

GAMMAS = np.array([0.2, 0.5], np.float32)
STEP = 1e-3


def export_and_reload(function):
    def run(gammas):
        data = jax.export.export(jax.jit(function))(gammas).serialize()
        return jax.export.deserialize(data).call(gammas)

    return run


def wrap_in_scan(function):
    return lambda gammas: jax.lax.scan(lambda _, gamma: (None, function(gamma)), None, gammas)[1]


def wrap_in_shard_map(function):
    mesh, spec = jax.sharding.Mesh(np.array(jax.devices()[:1]), "each"), PartitionSpec("each")
    return jax.shard_map(jax.vmap(function), mesh=mesh, in_specs=spec, out_specs=spec)


def sum_outputs(function):
    return lambda gammas: function(gammas).sum()


def differentiate_forward(function):
    return lambda gamma: jax.jvp(function, (gamma,), (jnp.ones_like(gamma),))[1]


# Each maps a function of one gamma to a function of all gammas: its values or derivatives.
TRANSFORMATIONS = {
    "export of scan": (lambda f: export_and_reload(wrap_in_scan(f)), "values"),
    "grad of vmap of checkpoint": (
        lambda f: jax.grad(sum_outputs(jax.vmap(jax.checkpoint(f)))),
        "derivatives",
    ),
    "vmap of grad of jit": (lambda f: jax.vmap(jax.grad(jax.jit(f))), "derivatives"),
    "grad of scan": (lambda f: jax.grad(sum_outputs(wrap_in_scan(f))), "derivatives"),
    "grad of shard_map": (lambda f: jax.grad(sum_outputs(wrap_in_shard_map(f))), "derivatives"),
}
# Each case costs a compilation, so the other formulations get all of these transformations at once.
COMBINED = "export of shard_map of vmap of jvp of checkpoint"
COMBINED_TRANSFORMATION = (
    lambda f: export_and_reload(wrap_in_shard_map(differentiate_forward(jax.checkpoint(f)))),
    "derivatives",
)


@pytest.mark.parametrize(
    ("svm", "transformation"),
    [(svm, COMBINED) for svm in FORMULATIONS if not isinstance(svm, CSVC)]
    + [(CSVC(3.0), name) for name in TRANSFORMATIONS],
    ids=lambda value: value if isinstance(value, str) else get_type_name(value),
)
def test_each_formulation_under_each_transformation(svm, transformation):
    (X, y), Z = make_samples(24, 3, task=svm.task), make_samples(5, 3, seed=1)[0]

    def sum_scores(gamma):
        return train(X, y, svm=svm, kernel=RBF(gamma), solver=SMO(1e-5)).decision_function(Z).sum()

    def sum_libsvm_scores(gammas):
        fitted = (
            build_libsvm_estimator(svm, RBF(float(gamma)), tol=1e-9).fit(X, y) for gamma in gammas
        )
        return np.array([compute_libsvm_scores(estimator, Z).sum() for estimator in fitted])

    transform, output_kind = TRANSFORMATIONS.get(transformation, COMBINED_TRANSFORMATION)
    derivatives = (sum_libsvm_scores(GAMMAS + STEP) - sum_libsvm_scores(GAMMAS - STEP)) / (2 * STEP)
    expected = sum_libsvm_scores(GAMMAS) if output_kind == "values" else derivatives
    np.testing.assert_allclose(
        jax.jit(transform(sum_scores))(GAMMAS), expected, rtol=0.01, atol=0.01
    )


def test_cached_solve_under_export_and_shard_map():
    X, y = make_samples(2100, 100)

    def compute_objective(gamma):
        return train(X, y, kernel=RBF(gamma)).objective

    actual = export_and_reload(wrap_in_shard_map(compute_objective))(np.float32([0.01]))
    assert float(actual[0]) == pytest.approx(fit(X, y, kernel=RBF(0.01)).objective, rel=1e-4)


def test_batched_model_predicts():
    X, y = make_samples(24, 3)
    models = jax.vmap(lambda gamma: train(X, y, kernel=RBF(gamma)))(GAMMAS)
    expected = [
        build_libsvm_estimator(CSVC(), RBF(float(gamma))).fit(X, y).decision_function(X)
        for gamma in GAMMAS
    ]
    np.testing.assert_allclose(models.decision_function(X), expected, atol=5e-3)
    np.testing.assert_array_equal(models.predict(X), np.sign(expected))


@pytest.mark.parametrize("solver", [SMO(), jaxsmo.SimplifiedSMO()], ids=get_type_name)
def test_strict_jax_settings_and_rbg_key(solver):
    X, y = make_samples(24, 3)
    expected = build_libsvm_estimator(CSVC(), RBF()).fit(X, y).decision_function(X)
    key, rows, labels = jax.random.key(1, impl="rbg"), jnp.asarray(X), jnp.asarray(y)
    with contextlib.ExitStack() as stack:
        stack.enter_context(jax.numpy_rank_promotion("raise"))
        stack.enter_context(jax.numpy_dtype_promotion("strict"))
        stack.enter_context(jax.transfer_guard("disallow"))
        stack.enter_context(jax.disable_jit())
        models = (
            train(rows, labels, solver=solver, key=key),
            fit(rows, labels, solver=solver, key=key),
        )
        outputs = [(model.decision_function(rows), model.predict(rows)) for model in models]
    for scores, predicted in outputs:
        np.testing.assert_allclose(scores, expected, atol=5e-3 if solver.exact else 0.3)
        np.testing.assert_array_equal(predicted, np.sign(scores))
