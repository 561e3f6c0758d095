"""What SMO's parts cost, in multiplications of a matrix product on a CPU."""

from typing import Any

from jaxsmo.backend.device_config import get_device_config

STEP_COST = 60  # a pair step, for each variable of its working set
DOUBLE_STEP_RATIO = 2.5  # a pair step in float64, over one in float32
ITERATION_COST = 3e7  # the interpreter's work for one working set
SELECTION_COST = 300  # choosing a working set, for each active row
CHECK_COST, MIN_CHECK_ROWS = 8000, 4096  # a check, for each row; on fewer rows it takes no less

# Each of these waits until this many times its own cost has been spent, which bounds its share.
CHECK_INTERVAL, RECONSTRUCTION_INTERVAL = 8, 6
CHECK_GROWTH = 0.05  # a long solve changes slowly, so a check also waits for this much more work


def estimate_kernel_work(value_count: Any, cost: float) -> Any:
    """The work of computing or reading this many kernel values on the current device."""
    return value_count * (cost * get_device_config().kernel_time_ratio)


def estimate_interior_point_work(row_count: Any) -> Any:
    """The work of some 25 factorisations in float64, and of the rest of their steps."""
    return 25.0 * row_count**2 * (row_count / 2 + 300)


def get_next_check(work: Any, row_count: Any) -> Any:
    """The work at which a check is due, after one at `work`."""
    return work * (1 + CHECK_GROWTH) + CHECK_INTERVAL * CHECK_COST * (row_count + MIN_CHECK_ROWS)
