"""The pair steps as one GPU kernel, on Pallas's Mosaic GPU backend.

XLA launches each operation of a pair step separately. Here one warpgroup runs all the steps: the
vectors stay in its registers, and each step reads two rows of K. Under `vmap` there is one program
for each subproblem.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.pallas import mosaic_gpu as plgpu

from jaxsmo.backend.array_ops import pad_to_multiple
from jaxsmo.solvers.smo.pair_steps import StepVectors, run_pair_steps
from jaxsmo.solvers.smo.vector_ops import WholeVectors

THREAD_COUNT = 128
READER_COUNT = 8  # the vectors that `run_pair_steps` reads single entries of


def run_kernel(K: Array, vectors: Array, stop: Array) -> Array:
    """δ and then the step count, with the subproblem padded by variables that cannot move."""
    size = len(K)
    packed = jnp.concatenate(
        [jnp.diagonal(K)[None], vectors, jnp.broadcast_to(stop[:, None], (2, size))]
    )
    if size % THREAD_COUNT:
        K = pad_to_multiple(pad_to_multiple(K.T, THREAD_COUNT).T, THREAD_COUNT)
    with jax.enable_x64(K.dtype == jnp.float64):
        result = plgpu.kernel(
            _kernel,
            out_type=jax.ShapeDtypeStruct((2, len(K)), K.dtype),
            scratch_types=[plgpu.SMEM((len(K),), K.dtype)] * READER_COUNT,
        )(
            K,
            jnp.arange(len(K), dtype=f"int{8 * K.dtype.itemsize}"),
            pad_to_multiple(packed, THREAD_COUNT),
        )
    return jnp.append(result[0, :size], result[1, 0])


class _RegisterVectors(WholeVectors):
    def __init__(self, K: Any, indices: Array, buffers: Any) -> None:
        super().__init__(K, indices)
        self._buffers = iter(buffers)

    def make_reader(self, vector: Array) -> Callable[[Array], Array]:
        # An entry is in one thread's register, so the others read it from shared memory.
        buffer = next(self._buffers)
        buffer[...] = vector
        return lambda index: buffer[index.astype(jnp.int32)]

    def load_row(self, index: Array) -> Array:
        return self._K[index.astype(jnp.int32)]


def _kernel(K: Any, indices: Any, packed: Any, result: Any, *buffers: Any) -> None:
    diagonal, gradient, *constraints = (packed[row] for row in range(5))
    zeros, stop = 0 * gradient, (packed[5, 0], packed[6, 0].astype(jnp.int32))
    ops = _RegisterVectors(K, indices[...], buffers)
    start = StepVectors(zeros, gradient, zeros, zeros)
    last, step_count = run_pair_steps(ops, (diagonal, *constraints), start, *stop)
    result[0] = last.delta
    result[1] = zeros + step_count.astype(zeros.dtype)
