"""What jaxsmo raises and warns of."""

from typing import Any


class InputError(ValueError):
    """The data, a file or a setting cannot be used. The message says which, and where.

    Example:
        >>> jaxsmo.fit(X, y, svm=jaxsmo.CSVC(C=-1))
        Traceback (most recent call last):
        jaxsmo.errors.InputError: C must be a positive number, not -1
    """


class ConvergenceWarning(UserWarning):
    """A solve ended before it could certify the optimum. The message gives the cause.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore", category=jaxsmo.ConvergenceWarning):
        ...     jaxsmo.fit(X, y, solver=jaxsmo.SMO(max_steps=1)).status.name
        'STEP_LIMIT'
    """


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the work. `result` holds what there was so far.

    Example:
        >>> try:
        ...     model = jaxsmo.fit(X, y)
        ... except jaxsmo.Interrupted as stop:
        ...     model = stop.result
    """

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result
