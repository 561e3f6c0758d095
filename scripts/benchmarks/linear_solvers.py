"""Compare the linear solvers with SGDClassifier, and draw their objective against time."""

import functools
import warnings

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import SGDClassifier
from sklearn.svm import LinearSVC

import jaxsmo
from benchmarks.cases import load_case, read_cases
from benchmarks.timing import time_calls

# Each solver at increasing accuracy; the last entry is its default.
SOLVERS = {
    "Newton": [*(jaxsmo.Newton(tol) for tol in (3, 0.3, 0.03)), jaxsmo.Newton()],
    "SMO": [*(jaxsmo.SMO(tol) for tol in (1.5, 0.5, 0.05)), jaxsmo.SMO()],
    "CuttingPlane": [
        *(jaxsmo.CuttingPlane(tol) for tol in (0.3, 0.1, 0.01)),
        jaxsmo.CuttingPlane(),
    ],
    "Pegasos": [*(jaxsmo.Pegasos(epochs=epochs) for epochs in (1, 2, 4)), jaxsmo.Pegasos()],
}


def measure_curves(X, y, C):
    """For each solver, the seconds and the primal objective at each accuracy."""
    sign = np.where(y == y.max(), 1, -1)

    def measure_point(fit):
        _, seconds, model = time_calls(fit, repeats=1)
        w, bias = (
            (model.w, model.bias) if hasattr(model, "w") else (model.coef_[0], model.intercept_[0])
        )
        return seconds, w @ w / 2 + C * np.maximum(0, 1 - sign * (X @ w + bias)).sum()

    fit_jaxsmo = functools.partial(jaxsmo.fit, X, y, svm=jaxsmo.CSVC(C), kernel=jaxsmo.Linear())
    curves = {
        name: [measure_point(functools.partial(fit_jaxsmo, solver=solver)) for solver in solvers]
        for name, solvers in SOLVERS.items()
    }
    curves["LIBLINEAR"] = [
        measure_point(
            functools.partial(LinearSVC(C=C, loss="hinge", tol=tol, max_iter=10**5).fit, X, y)
        )
        for tol in (3, 1, 0.1, 0.01)
    ]
    best, sgd = min(points[-1][1] for points in curves.values()), []
    while not sgd or (sgd[-1][1] > 1.01 * best and sgd[-1][0] < 3):  # until it is within 1%
        model = SGDClassifier(
            "hinge", alpha=1 / (len(y) * C), max_iter=4 * 2 ** len(sgd), tol=None, random_state=0
        )
        sgd.append(measure_point(functools.partial(model.fit, X, y)))
    return {
        name: np.array(points) / [1, best] - [0, 1]
        for name, points in (curves | {"SGDClassifier": sgd}).items()
    }


def add_arguments(parser):
    parser.add_argument("cases", nargs="?", help="a cases file; without one, generated data")
    parser.add_argument("--only", help="the names of the linear cases to run")
    parser.add_argument("--chart", help="write the chart to this file")


def run(arguments):
    warnings.simplefilter("ignore")
    cases = {
        name: case
        for name, case in read_cases(arguments.cases, arguments.only).items()
        if case["params"]["kernel"] == "linear"
    }
    if not cases:
        raise SystemExit("none of the selected cases has the linear kernel")
    figure = Figure((3.5 * len(cases) + 1.5, 3.6), layout="constrained")
    for axes, (name, case) in zip(
        figure.subplots(1, len(cases), sharey=True, squeeze=False)[0], cases.items(), strict=True
    ):
        print(name)
        for solver, points in measure_curves(*load_case(case)[:2], case["params"]["C"]).items():
            print(
                f"  {solver:14}{points[-1, 0]:7.3f} s, {points[-1, 1]:.1e} above the best primal",
                flush=True,
            )
            axes.loglog(
                points[:, 0], np.maximum(points[:, 1], 1e-6), "o-", label=solver, markersize=4
            )
        axes.set(title=name, xlabel="seconds, warm")
    figure.axes[0].set_ylabel("relative excess of the primal objective")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    if arguments.chart:
        figure.savefig(arguments.chart, dpi=100)
