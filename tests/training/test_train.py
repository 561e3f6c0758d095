"""`train` as a pure function."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsmo
from jaxsmo import CSVC, RBF, SMO, Linear, Status, train
from tests.support.datasets import load_course_data, make_blobs, make_samples
from tests.support.oracle import (
    build_libsvm_estimator,
    compute_kkt_gap_and_objective,
    compute_libsvm_scores,
)
from tests.support.settings import FORMULATIONS, QUADRATIC_KERNEL, get_type_name


@pytest.mark.parametrize("svm", FORMULATIONS, ids=get_type_name)
def test_each_formulation_under_jit_matches_libsvm(svm):
    X, y = make_samples(120, task=svm.task)
    model = jax.jit(train)(X, y, svm=svm)
    expected = compute_libsvm_scores(build_libsvm_estimator(svm, RBF()).fit(X, y), X)
    assert model.converged and type(model.svm) is type(svm)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=5e-3)


def test_new_C_or_gamma_does_not_retrace():
    (X, y), traces = make_samples(120), []

    @jax.jit
    def compute_objective(svm, kernel):
        traces.append(1)
        return train(X, y, svm=svm, kernel=kernel).objective

    objectives = {
        float(compute_objective(CSVC(C), RBF(gamma))) for C in (1.0, 9.0) for gamma in (0.1, 2.0)
    }
    assert len(objectives) == 4 and len(traces) == 1


def test_vmap_matches_independent_fits():
    X, y = make_samples(120)
    C_values = jnp.array([0.1, 1.0, 10.0])
    models = jax.jit(jax.vmap(lambda C: train(X, y, svm=CSVC(C), kernel=Linear())))(C_values)
    expected = [
        build_libsvm_estimator(CSVC(float(C)), Linear()).fit(X, y).coef_[0] for C in C_values
    ]
    assert models.converged.all() and "batch" in repr(models)
    np.testing.assert_allclose(models.w, expected, atol=5e-3)
    assert jax.vmap(lambda model: model.predict(X))(models).shape == (3, 120)


def test_float32_status_reflects_attained_precision():
    X, y = load_course_data("iris-versicolor")
    X, statuses = X.astype(np.float32), set()
    for scale, tol in [(0.2, 1e-3), (1, 1e-3), (1, 1e-6), (30, 1e-3)]:
        model = train(X * scale, y, kernel=QUADRATIC_KERNEL, solver=SMO(tol, max_steps=1e6))
        statuses.add(Status(int(model.status)))
        if model.converged:
            gap, objective = compute_kkt_gap_and_objective(model, X * np.float32(scale), y)
            assert gap <= 2 * tol and model.objective == pytest.approx(objective, rel=1e-4)
    assert {Status.CONVERGED, Status.PRECISION} <= statuses


def test_quadratic_kernel_weights_reproduce_scores():
    X, y = make_samples(120)
    model, (a, b) = train(X, y, kernel=QUADRATIC_KERNEL), np.triu_indices(4, 1)
    features = np.column_stack([np.ones(120), 2**0.5 * X, X**2, 2**0.5 * X[:, a] * X[:, b]])
    np.testing.assert_allclose(
        features @ model.w + model.bias, model.decision_function(X), atol=1e-3
    )
    assert train(X, y).w is None


def test_multiclass_under_jit_matches_libsvm():
    X, y = make_blobs(120, 4)
    model = jax.jit(train, static_argnames="n_classes")(X, y, n_classes=4)
    expected = build_libsvm_estimator(CSVC(), RBF(), decision_function_shape="ovo").fit(X, y)
    np.testing.assert_allclose(model.pair_scores(X), -expected.decision_function(X), atol=5e-3)
    assert (model.predict(X) == expected.predict(X)).all()


def test_kernel_functions_and_matrices_match_the_built_in_kernel():
    X, y = make_samples(120)
    kernel = RBF(0.3)
    expected = train(X, y, kernel=kernel).decision_function(X)
    function = train(X, y, kernel=lambda A, B: jnp.exp(-0.3 * ((A[:, None] - B) ** 2).sum(axis=-1)))
    matrix = train(kernel(X, X), y, kernel=jaxsmo.Precomputed())
    np.testing.assert_allclose(function.decision_function(X), expected, atol=5e-3)
    np.testing.assert_allclose(matrix.decision_function(kernel(X[:9], X)), expected[:9], atol=5e-3)


def test_invalid_values_set_the_status():
    X, y = make_samples(120)
    for model in (
        jax.jit(train)(X, y + 2, solver=jaxsmo.SimplifiedSMO()),
        train(X, y, svm=CSVC(C=0.0)),
        train(X, y, svm=jaxsmo.SVR(epsilon=-1.0)),
        train(X, y, kernel=RBF(-1.0)),
        train(X, y, weights=-np.ones(120)),
        train(X, y, svm=jaxsmo.NuSVC(1.1)),
    ):
        assert model.status == Status.INVALID and np.isnan(model.bias)
    assert train(np.where(X > 2, np.nan, X), y).status == Status.OVERFLOW
    with pytest.raises(ValueError, match="shape"):
        train(X, y[1:])


def test_concrete_out_of_range_labels_raise():
    X, y = make_samples(120)
    with pytest.raises(ValueError, match=r"y\[\d+\] is 0.0.*-1 and 1"):
        train(X, y > 0)
    with pytest.raises(ValueError, match="0 to 2"):
        train(X, y, n_classes=3)


def test_none_parameter_uses_the_same_default_as_fit():
    X, y = make_samples(120, task="regression")
    svm = jaxsmo.SVR(epsilon=None)
    np.testing.assert_allclose(
        train(X, y, svm=svm).predict(X), jaxsmo.fit(X, y, svm=svm).predict(X), atol=5e-3
    )


def test_three_million_rows_need_no_square_matrix_or_flat_index():
    row_count = 3_000_000
    X, y = (
        jax.ShapeDtypeStruct((row_count, 784), "float32"),
        jax.ShapeDtypeStruct((row_count,), "float32"),
    )
    text = jax.jit(train).lower(X, y).as_text()
    shapes = {
        tuple(map(int, shape[:-1].split("x"))) for shape in re.findall(r"tensor<((?:\d+x)+)", text)
    }
    assert max(map(max, shapes)) < 2**31
    assert max(np.prod(shape) for shape in shapes if max(shape) > 2**16) == row_count * 784


def test_fitted_model_works_under_jit():
    X, y = make_samples(120)
    model = jaxsmo.fit(X, 3 * y, scale="standard")
    np.testing.assert_array_equal(
        jax.jit(lambda model, Z: model.predict(Z))(model, X), model.predict(X)
    )
    np.testing.assert_allclose(
        jax.jit(model.decision_function)(X), model.decision_function(X), atol=1e-4
    )


def test_empty_vmap_returns_empty_batch():
    X, y = make_samples(50)
    assert jax.vmap(lambda C: train(X, y, svm=CSVC(C)).bias)(jnp.ones(0)).shape == (0,)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU solves in lockstep")
def test_cpu_batches_small_solves_and_serialises_large_ones():
    def is_batched(row_count):
        X, y = make_samples(row_count)
        batch = jax.jit(jax.vmap(lambda C: train(X, y, svm=CSVC(C)).bias))
        side = min(row_count, 512)  # of a subproblem's kernel matrix
        return f"tensor<7x{side}x{side}x" in batch.lower(jnp.ones(7)).as_text()

    assert is_batched(50) and not is_batched(1024)
    X, y = make_samples(50)
    traced = jax.make_jaxpr(jax.vmap(lambda C: train(X, y, svm=CSVC(C)).bias))(jnp.ones(7))
    assert "length=7" in str(traced)  # the sequential scan over the batch's pair updates
