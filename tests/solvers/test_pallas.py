"""The Pallas subproblem kernel: interpreted and lowered on a CPU, and executed on a GPU."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas

import jaxsmo
from jaxsmo import RBF, train
from jaxsmo.cli.runtime import describe_device
from jaxsmo.solvers.smo import pallas as pallas_kernel
from jaxsmo.solvers.smo import subproblem
from tests.support.datasets import make_samples
from tests.support.environment import lower_for_cuda, needs_gpu
from tests.support.oracle import compute_kernel_matrix, compute_kkt_gap


def make_subproblem(group_count):
    """The arguments of the pair steps: K, the vectors and the stopping rule."""
    X, y = make_samples(256)
    start = np.where(np.arange(256) % 3 == 0, y, 0) * (group_count == 2)
    K, excluded_groups = (
        compute_kernel_matrix(RBF(0.3), X, X),
        y > 0 if group_count == 2 else 2 + 0 * y,
    )
    vectors = K @ start - y, np.minimum(0, y) - start, np.maximum(0, y) - start, excluded_groups
    return [jnp.asarray(np.array(array), "float32") for array in (K, vectors, [1e-4, 10_000])]


def compute_subproblem_objective(K, vectors, delta):
    return float(
        np.asarray(delta) @ (np.asarray(K) @ np.asarray(delta) / 2 + np.asarray(vectors[0]))
    )


def interpret_kernel(body, out_type, scratch_types, **_):
    scratch = [pallas.ANY(item.shape, item.dtype) for item in scratch_types]
    return pallas.pallas_call(body, out_type, scratch_shapes=scratch, interpret=True)


@pytest.mark.parametrize("group_count", [1, 2])
@pytest.mark.parametrize("mode", ["interpreted", pytest.param("gpu", marks=needs_gpu)])
def test_pallas_kernel_matches_xla(use_gpu_config, monkeypatch, group_count, mode):
    K, vectors, stopping_rule = make_subproblem(group_count)
    expected = subproblem.solve_with_xla(K, vectors, stopping_rule)[:-1]
    use_gpu_config(pallas=True)
    if mode == "interpreted":
        monkeypatch.setattr(pallas_kernel.plgpu, "kernel", interpret_kernel)
    result = pallas_kernel.run_kernel(K, vectors, stopping_rule)
    assert 0 < result[-1] < 10_000
    assert compute_subproblem_objective(K, vectors, result[:-1]) == pytest.approx(
        compute_subproblem_objective(K, vectors, expected), rel=1e-5
    )
    np.testing.assert_allclose(result[:-1], expected, atol=0.01)


def test_pallas_kernel_lowers_for_cuda_in_train_and_vmap(use_gpu_config):
    use_gpu_config(pallas=True)
    assert "mosaic_gpu" in lower_for_cuda(train, *make_samples(3000))
    stacks = [jnp.stack([array] * 3) for array in make_subproblem(2)]
    text = lower_for_cuda(jax.vmap(subproblem.solve_with_pallas), *stacks)
    assert text.count("custom_call @mosaic_gpu") == 1


def test_pair_steps_use_no_float_min_or_max():
    """Floating-point min and max with NaN propagation need compute capability 8.0."""
    text = jax.jit(subproblem.solve_with_xla).lower(*make_subproblem(2)).as_text()
    assert not re.search(r"stablehlo\.(maximum|minimum).*xf32|(maximum|minimum).*<f32>", text)


def test_pallas_build_failure_falls_back_to_xla(use_gpu_config, monkeypatch):
    def fail(*_):
        raise RuntimeError("ptxas failed")

    use_gpu_config(pallas=True)
    monkeypatch.setattr(subproblem, "solve_with_pallas", subproblem.Program(fail))
    monkeypatch.setattr(subproblem, "_can_build_pallas", subproblem._can_build_pallas.__wrapped__)
    X, y = make_samples(700)
    model = jaxsmo.fit(X, y)
    assert model.converged and compute_kkt_gap(model, X, y) <= 2e-3 and not subproblem.uses_pallas()
    assert jax.default_backend() == "cpu" or "xla" in describe_device(model.platform)


def test_cpu_input_trains_with_pallas_enabled(use_gpu_config):
    use_gpu_config(pallas=True)
    X, y = make_samples(60)
    model = jax.jit(train)(jax.device_put(X, jax.devices("cpu")[0]), y)
    assert model.converged and compute_kkt_gap(model, X, y) <= 2e-3
