"""Time jaxsmo beside scikit-learn and scikit-learn-intelex, and compare their answers.

Each tool runs each case in a new process, which gives its first and warm times. jaxsmo first runs
once with an empty program cache, which its second process then reuses. Linear cases add LIBLINEAR.
Objectives are recomputed in float64: the dual, or for the linear kernel the primal.

The GPU peers, ThunderSVM and cuML, are timed only if they can be imported and can fit a model.
"""

import json
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from benchmarks.cases import load_case, read_cases
from benchmarks.timing import get_peak_gigabytes, run_in_new_process, time_calls, use_empty_cache
from benchmarks.tools import (
    GPU_PEERS,
    MODULES,
    build_estimator,
    compute_quality,
    convert_features,
    select_tools,
)

MAX_VECTOR_COUNT = 50_000  # the limit for recomputing the objective


def densify(matrix):
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)


def compute_objective(model, case, X, y):
    """For one C-SVC or SVR machine; else None."""
    params = case["params"]
    is_binary = case["estimator"] == "SVC" and len(np.unique(y)) == 2
    if not (is_binary or case["estimator"] == "SVR"):
        return None
    if params["kernel"] == "linear" and case["estimator"] == "SVC":
        w, sign = densify(model.coef_)[0], np.where(y == y.max(), 1, -1)
        return (
            w @ w / 2 + params["C"] * np.maximum(0, 1 - sign * (X @ w + model.intercept_[0])).sum()
        )
    if len(model.support_) > MAX_VECTOR_COUNT:
        return None
    coef, vectors = densify(model.dual_coef_)[0], X[model.support_]
    tiles = (
        pairwise_kernels(
            vectors[start : start + 1000], vectors, params["kernel"], filter_params=True, **params
        )
        for start in range(0, len(coef), 1000)
    )
    quadratic = coef @ np.concatenate([tile @ coef for tile in tiles])
    if case["estimator"] == "SVC":
        return abs(coef).sum() - quadratic / 2
    return coef @ y[model.support_] - params["epsilon"] * abs(coef).sum() - quadratic / 2


def measure_tool(tool, case, is_first_only=False):
    """One tool's measurements on one case."""
    warnings.simplefilter("ignore")
    if (model := build_estimator(tool, case)) is None:
        return {}
    X, y, X_test, y_test = load_case(case)
    rows, test_rows = convert_features(tool, X, X_test)
    if is_first_only:
        first = time_calls(lambda: model.fit(rows, y), repeats=0).first
        model.predict(test_rows)  # adds the prediction programs to the cache
        return first
    max_fit, max_predict = (np.inf, np.inf) if tool == "jaxsmo" else (8, 2)
    first, warm, _ = time_calls(lambda: model.fit(rows, y), repeats=5, max_first=max_fit)
    _, predict, predicted = time_calls(
        lambda: model.predict(test_rows), repeats=5, time_limit=2, max_first=max_predict
    )
    measurements = {"first": first, "warm": warm, "predict": predict, "peak": get_peak_gigabytes()}
    # The primal objective assumes scikit-learn's signs of `coef_` and `intercept_`.
    skip_objective = tool in GPU_PEERS and case["params"]["kernel"] == "linear"
    return measurements | {
        "objective": None if skip_objective else compute_objective(model, case, X, y),
        "quality": float(compute_quality(case, predicted, y_test)),
    }


def measure_in_new_process(tool, case, timeout):
    """One tool's measurements, from new processes; None if it exceeds `timeout`."""
    if tool != "jaxsmo":
        return run_in_new_process(
            measure_tool, tool, case, timeout=None if tool == "intelex" else timeout
        )
    with use_empty_cache():
        empty = run_in_new_process(measure_tool, tool, case, True)
        return run_in_new_process(measure_tool, tool, case) | {"empty": empty}


def print_results(name, case, results, timeout):
    print(
        f"\n{name}\n  "
        f"{'':13}{'first':>9}{'warm':>9}{'predict':>9}{'peak GB':>9}{'objective':>16}{'quality':>9}"
    )
    for tool, measurements in results.items():
        if measurements is None:
            print(f"  {tool:13} stopped after {timeout:g} s")
            continue
        numbers = "".join(
            f"{measurements[key]:9.3f}" for key in ("first", "warm", "predict", "peak")
        )
        value = "-" if measurements["objective"] is None else f"{measurements['objective']:.4f}"
        print(f"  {tool:13}{numbers}{value:>16}{measurements['quality']:9.5f}")
    if "libsvm" in case:
        print(f"  expected: {case['libsvm']}")
    peers = [
        measurements for tool, measurements in results.items() if measurements and tool != "jaxsmo"
    ]
    if peers and (jaxsmo_result := results.get("jaxsmo")):
        first, warm = (
            min(peer[key] for peer in peers) / jaxsmo_result[key] for key in ("first", "warm")
        )
        print(f"  the fastest peer's time over jaxsmo's: first fit {first:.1f}, warm {warm:.1f}")
    if "jaxsmo" in results:
        print(f"  first fit with an empty cache: {results['jaxsmo']['empty']:.2f}", flush=True)


def add_arguments(parser):
    parser.add_argument("cases", nargs="?", help="a cases file; without one, generated data")
    parser.add_argument("--only", help="the names of the cases to run")
    parser.add_argument("--tools", default=",".join(MODULES))
    parser.add_argument(
        "--timeout",
        type=float,
        default=600,
        help="seconds after which to stop any peer but intelex",
    )
    parser.add_argument("--json", help="also write the measurements to this file")


def run(arguments):
    cases, results_by_case = read_cases(arguments.cases, arguments.only), {}
    tools = select_tools(arguments.tools)
    print("tools:", ", ".join(tools))
    for name in cases:
        runs = {
            tool: measure_in_new_process(tool, cases[name], arguments.timeout) for tool in tools
        }
        results_by_case[name] = {
            tool: measurements for tool, measurements in runs.items() if measurements != {}
        }
        print_results(name, cases[name], results_by_case[name], arguments.timeout)
        if arguments.json:
            Path(arguments.json).write_text(json.dumps(results_by_case, indent=1))
