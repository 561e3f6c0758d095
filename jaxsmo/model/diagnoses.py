"""How a solve ended, in words."""

from jaxsmo.problems.problem import Status

SCALING_ADVICE = (
    "features on very different scales, a very large C or a very small nu cause this: try "
    'scale="standard" (--scale standard)'
)
DIAGNOSES = {
    Status.CONVERGED: "converged",
    Status.FINISHED: "the solver met its own stopping rule, which does not certify the optimum",
    Status.INTERRUPTED: "stopped by the time limit or by Ctrl-C",
    Status.STEP_LIMIT: f"the step limit was reached; {SCALING_ADVICE}",
    Status.PRECISION: f"rounding errors exceed the tolerance; {SCALING_ADVICE}",
    Status.OVERFLOW: (
        "the kernel's values overflow or are not numbers: scale the features, or lower "
        "its degree or gamma"
    ),
    Status.NO_MARGIN: "there is no margin at this nu: raise nu, or use C-SVC",
    Status.INVALID: "a label, a weight, a parameter or the kernel is out of its range",
}
