"""Compare LinearSVC with LIBLINEAR's, and with ReHLine and Snap ML if they are installed.

Fits are warm. "excess" is a primal objective's relative distance above the best one. Each other
tool's tol is reduced until its objective is no worse than LIBLINEAR's at scikit-learn's defaults.
"fashion" takes LIBLINEAR minutes, so it runs only if --only names it.
"""

import functools
import importlib.util
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn import svm

import jaxsmo
from benchmarks.cases import load_case, parse_names, read_cases
from benchmarks.timing import get_peak_gigabytes, run_in_new_process, time_calls
from jaxsmo.sklearn import LinearSVC

# For each name, the case that has its data, and C.
DATA_SETS = {
    "news20": ("news20", 1),
    "news20-two": ("news20", 1),
    "a9a": ("a9a-linear", 1),
    "ijcnn1": ("ijcnn1-linear", 1),
    "fashion-pair": ("fashion-pair-linear", 0.1),
    "fashion": ("fashion", 0.1),
}
TOLERANCES = 1e-1, 1e-2, 1e-3, 1e-4, 1e-5
OBJECTIVE_TOLERANCE = 1e-6  # objectives that differ by a smaller fraction count as equal
TIMEOUT = 3  # seconds; a peer whose fit takes longer is not run at a smaller tol


def append_ones(X):
    """X with the constant feature whose weight is the regularised bias."""
    ones = np.ones((X.shape[0], 1))
    return (
        scipy.sparse.hstack([X, ones], "csr") if scipy.sparse.issparse(X) else np.hstack([X, ones])
    )


def get_weights(model):
    return np.column_stack([model.coef_, model.intercept_])


def prepare_jaxsmo(X, signs, y, C, loss, tol):
    return lambda: get_weights(LinearSVC(C=C, loss=loss, tol=tol).fit(X, y))


def prepare_rehline(X, signs, y, C, loss, tol):
    """It takes only dense rows and two classes."""
    from rehline import plqERM_Ridge

    if scipy.sparse.issparse(X) or len(signs) > 1:
        return None
    name = {"hinge": "svm", "squared_hinge": "squared SVM"}[loss]
    model, rows = plqERM_Ridge(loss={"name": name}, C=C, tol=tol, max_iter=10**4), append_ones(X)

    def fit():
        model.fit(rows, signs[0])
        return model.coef_[None].copy()

    return fit


def prepare_snapml(X, signs, y, C, loss, tol):
    from snapml import SupportVectorMachine

    settings = {"regularizer": 1 / C, "loss": loss, "tol": tol, "max_iter": 10**4, "n_jobs": 2}
    rows = append_ones(X)
    return lambda: np.vstack([SupportVectorMachine(**settings).fit(rows, s).coef_ for s in signs])


TOOLS = {"jaxsmo": prepare_jaxsmo, "rehline": prepare_rehline, "snapml": prepare_snapml}


def compare_fits(X, y, C, loss):
    classes = np.unique(y)
    signs = np.where(y == classes[len(classes) == 2 :, None], 1.0, -1.0)

    def compute_primal(w):
        errors = np.maximum(0, 1 - signs * (X @ w[:, :-1].T + w[:, -1]).T)
        return np.sum(w**2) / 2 + C * np.sum(errors ** (1 + (loss == "squared_hinge")))

    liblinear = functools.partial(svm.LinearSVC(C=C, loss=loss, random_state=0).fit, X, y)
    _, seconds, model = time_calls(liblinear, max_first=1)
    results = {"LIBLINEAR": (seconds, compute_primal(get_weights(model)))}
    target = results["LIBLINEAR"][1] * (1 + OBJECTIVE_TOLERANCE)
    for name in filter(importlib.util.find_spec, TOOLS):
        is_peer = name != "jaxsmo"
        for tol in TOLERANCES:
            if not (fit := TOOLS[name](X, signs, y, C, loss, tol)):
                break
            _, seconds, w = time_calls(fit, time_limit=1, max_first=1 if is_peer else np.inf)
            primal = compute_primal(w)
            if primal <= target or tol == TOLERANCES[-1] or (is_peer and seconds > TIMEOUT):
                results[f"{name}, tol {tol:g}"] = seconds, primal
                break
    best = min(value for _, value in results.values())
    for name, (seconds, value) in results.items():
        ratio, excess = results["LIBLINEAR"][0] / seconds, value / best - 1
        print(
            f"  {loss:14}{name:20}{seconds:8.3f} s {ratio:6.2f}x  excess {excess:.0e}", flush=True
        )


def compare_l1_fits(X, y, C):
    """The L1 penalty, with both tools at scikit-learn's defaults."""
    classes = np.unique(y)
    signs = np.where(y == classes[len(classes) == 2 :, None], 1.0, -1.0)
    for name, estimator in ("LIBLINEAR", svm.LinearSVC), ("jaxsmo", LinearSVC):
        fit = functools.partial(estimator(penalty="l1", C=C, random_state=0).fit, X, y)
        _, seconds, model = time_calls(fit, max_first=np.inf if name == "jaxsmo" else 2)
        w = get_weights(model)
        errors = np.maximum(0, 1 - signs * (X @ w[:, :-1].T + w[:, -1]).T)
        summary = f"objective {abs(w).sum() + C * np.sum(errors**2):.8g}, {np.count_nonzero(w):,}"
        print(f"  {'l1':14}{name:20}{seconds:8.3f} s  {summary} weights", flush=True)


def compare_models(X, y, X_test, y_test, C):
    """Accuracy, the size on disk, and prediction by a loaded model."""
    settings = jaxsmo.CSVC(C, "squared_hinge", "regularised")
    model = jaxsmo.fit(X, y, svm=settings, kernel=jaxsmo.Linear(), multiclass="ovr")
    peer = svm.LinearSVC(C=C).fit(X, y)
    with tempfile.TemporaryDirectory() as directory:
        jaxsmo.save(model, path := Path(directory, "model.npz"))
        models = {
            "jaxsmo": (jaxsmo.load(path), path.stat().st_size),
            "LIBLINEAR": (peer, len(pickle.dumps(peer))),
        }
    for name, (model, size) in models.items():
        accuracy = np.mean(model.predict(X_test) == y_test)
        seconds = time_calls(functools.partial(model.predict, X_test), repeats=9).warm
        print(f"  {name:10} accuracy {accuracy:.4f}, {size:,} bytes, predicts in {seconds:.4f} s")


def fit_large(rows, sparse):
    """A first fit's seconds, the data's GB, and the peak GB beyond the runtime's."""
    random, width = np.random.default_rng(0), 100_000 if sparse else 50
    LinearSVC().fit([[0], [1]], [0, 1])
    baseline_gigabytes = get_peak_gigabytes()
    if sparse:
        columns = random.integers(0, 1000, (rows, 100), np.int32)
        columns += np.arange(0, width, 1000, np.int32)
        pointers = np.arange(0, columns.size + 1, 100, np.int32)
        parts = np.full(columns.size, 0.1), columns.ravel(), pointers
        X, size = scipy.sparse.csr_array(parts, (rows, width)), sum(part.nbytes for part in parts)
    else:
        X = random.normal(0, width**-0.5, (rows, width))
        size = X.nbytes
    y = X @ random.normal(size=width) + 0.1 * random.normal(size=rows) > 0
    seconds = time_calls(lambda: LinearSVC(tol=0.01).fit(X, y), repeats=0).first
    return seconds, size / 2**30, get_peak_gigabytes() - baseline_gigabytes


def add_arguments(parser):
    parser.add_argument("cases", help="a cases file")
    parser.add_argument(
        "--only", default=",".join([*list(DATA_SETS)[:-1], "large"]), help="default: %(default)s"
    )


def run(arguments):
    warnings.simplefilter("ignore")
    names = parse_names("--only", arguments.only, [*DATA_SETS, "large"])
    cases = read_cases(arguments.cases)
    for name in filter(DATA_SETS.get, names):
        print(name)
        case, C = DATA_SETS[name]
        X, y, X_test, y_test = load_case(cases[case])
        if name == "news20-two":
            X, y = scipy.sparse.vstack([X, X_test], "csr"), np.append(y, y_test) < y.min() + 10
        for loss in ("squared_hinge", "hinge"):
            compare_fits(X, y, C, loss)
        compare_l1_fits(X, y, C)
        if name in ("news20", "a9a"):
            compare_models(X, y, X_test, y_test, C)
    if "large" in names:
        for rows, sparse in (500_000, False), (2_000_000, False), (250_000, True), (10**6, True):
            seconds, size, peak = run_in_new_process(fit_large, rows, sparse)
            kind = "sparse" if sparse else "dense"
            print(
                f"{rows:9,} {kind:6} rows {seconds:6.1f} s, {size:.2f} GB, peak {peak / size:.2f}x"
            )
