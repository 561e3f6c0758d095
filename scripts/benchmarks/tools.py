"""The compared libraries: their availability, estimators and test quality."""

import importlib
import importlib.util
import subprocess
import sys

import numpy as np

from benchmarks.cases import parse_names

MODULES = {
    "jaxsmo": "jaxsmo.sklearn",
    "scikit-learn": "sklearn.svm",
    "intelex": "sklearnex.svm",
    "liblinear": "sklearn.svm",
    "thundersvm": "thundersvm",
    "cuml": "cuml.svm",
}
GPU_PEERS = ("thundersvm", "cuml")
FLOAT32_TOOLS = ("intelex", "cuml")  # ThunderSVM converts its input to float32 itself


def select_tools(text, choices=MODULES):
    """The available tools among the comma-separated names in `text`."""
    return [tool for tool in parse_names("--tools", text, choices) if is_available(tool)]


def get_estimator_class(tool, name="SVC"):
    """The tool's estimator class of that name; None if it has none."""
    return getattr(importlib.import_module(MODULES[tool]), name, None)


def is_available(tool):
    """Whether `tool` is installed and, if it is a GPU peer, can fit a model."""
    if not importlib.util.find_spec(MODULES[tool].split(".")[0]):
        return False
    if tool not in GPU_PEERS:
        return True
    # Without a usable GPU, ThunderSVM aborts the process instead of raising an exception.
    code = f"import numpy as np, {MODULES[tool]} as svm; svm.SVC().fit(np.eye(8), np.arange(8) % 2)"
    status = subprocess.run([sys.executable, "-c", code], capture_output=True).returncode
    if status:
        print(f"skipping {tool}: a test fit exited with status {status}", file=sys.stderr)
    return status == 0


def convert_features(tool, *matrices):
    """The `matrices` in the dtype that `tool` is timed with."""
    dtype = np.float32 if tool in FLOAT32_TOOLS else np.float64
    return [matrix.astype(dtype, copy=False) for matrix in matrices]


def build_estimator(tool, case):
    """The tool's estimator for a case; None if it has none."""
    params = case["params"]
    if tool == "liblinear":
        linear = get_estimator_class(tool, "LinearSVC")
        is_linear = params["kernel"] == "linear"
        return linear(C=params["C"], loss="hinge", tol=0.01, max_iter=10**5) if is_linear else None
    if tool == "thundersvm" and params["kernel"] == "poly":
        params = params | {"kernel": "polynomial"}
    estimator_class = get_estimator_class(tool, case["estimator"])
    return estimator_class and estimator_class(
        **params, **{} if tool == "jaxsmo" else {"cache_size": 4000}
    )


def compute_quality(case, predicted, y_test):
    """Accuracy, RMSE, or the fraction of inliers."""
    if case["estimator"].endswith("SVR"):
        return np.sqrt(np.mean((predicted - y_test) ** 2))
    return np.mean(predicted == (1 if case["estimator"] == "OneClassSVM" else y_test))
