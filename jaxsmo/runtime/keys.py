"""A caller's seed or JAX key, as raw words that NumPy and a compiled program can both take."""

from typing import Any

import jax
import numpy as np


def get_key_data(key: jax.Array | np.ndarray | int) -> np.ndarray:
    """The two words of a threefry key. For a seed they are those of `jax.random.key(seed)`."""
    if isinstance(key, int | np.integer):
        return np.array(divmod(int(key) % 2**64, 2**32), np.uint32)
    if isinstance(key, np.ndarray):
        return key[-2:]
    with jax.transfer_guard("allow"):
        return np.asarray(jax.random.key_data(key))[-2:]


def as_typed_key(key: Any) -> jax.Array:
    """A JAX key as it is, and the result of `get_key_data` as a key."""
    is_typed = jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    return key if is_typed else jax.random.wrap_key_data(key, impl="threefry2x32")


def make_generator(key: jax.Array | np.ndarray | int, stream: int = 0) -> np.random.Generator:
    """One of many independent streams of the key's randomness."""
    return np.random.default_rng([*get_key_data(key), stream])
