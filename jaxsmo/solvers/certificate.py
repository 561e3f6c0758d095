"""Making "converged" true: bounds on the rounding errors in the scores Kc."""

from typing import Any

import numpy as np

from jaxsmo.backend.array_ops import get_namespace
from jaxsmo.backend.device_config import get_device_config
from jaxsmo.backend.sharding import ONE_DEVICE, Shards
from jaxsmo.problems.problem import Problem, Solution

FLOAT32_EPSILON, FLOAT64_EPSILON = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)
# Rounding errors add up like a random walk. This many times the walk's usual length bounds them.
SAFETY = 4


def compute_error_variance(
    rounding: Any, coef: Any, shards: Shards = ONE_DEVICE, chunk_size: int = 0
) -> Any:
    """The variance of the error in coef @ K, in units of epsilon and of each row's own rounding.

    If it is summed `chunk_size` terms at a time, runs of one sign raise the partial sums, and with
    them the error.
    """
    terms = coef * rounding
    variance = (terms * terms).sum(axis=-1)
    if chunk_size:
        run_fraction = abs(terms.cumsum()).max() / abs(terms).sum()
        variance *= 1 + chunk_size * get_namespace(terms).where(variance > 0, run_fraction, 0) ** 2
    return shards.sum(variance)


def compute_error_bounds(rounding: Any, variance: Any) -> Any:
    """A bound on each row's error, in units of epsilon."""
    return rounding * (SAFETY * variance**0.5)[..., None]


def compute_noise_floor(rounding: Any, coef: Any, shards: Shards = ONE_DEVICE) -> Any:
    """A bound on float64's errors in the scores of `coef`."""
    variance = compute_error_variance(rounding, coef, shards)
    return FLOAT64_EPSILON * SAFETY * shards.max(rounding.max(axis=-1)) * variance**0.5


def is_certified(rounding: Any, problem: Problem, solution: Solution, tol: Any) -> Any:
    """Whether a solution whose scores were just computed in float64 is surely optimal."""
    noise = compute_noise_floor(rounding, solution.beta.sum(axis=-2))
    return problem.xp.maximum(solution.gap, 2 * noise) <= problem.scale_tolerance(tol, solution.rho)


def needs_float64(rounding: Any, problem: Problem, tol: Any, shards: Shards = ONE_DEVICE) -> Any:
    """Whether float32 kernel values are not worth trying for this problem.

    Their estimated error may be many tolerances, as the estimate has every variable at its bound,
    and certifying corrects what errors there are.
    """
    xp, caps = problem.xp, (problem.upper - problem.lower).max(axis=0)
    rounding = xp.where(caps > 0, rounding, 0)
    terms = xp.stack([caps > 0, caps, rounding, rounding**2])
    count, cap, first, second = shards.sum(terms.sum(axis=1))
    noise = FLOAT32_EPSILON * (first / count) * (cap / count) * second**0.5
    largest = shards.max(rounding.max())
    fits_float32 = (largest > 1e-12) & (largest < 1e12)
    return ~(fits_float32 & (noise < get_device_config().noise_limit * tol))
