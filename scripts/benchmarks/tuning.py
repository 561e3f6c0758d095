"""Time `jaxsmo.tune` beside GridSearchCV(n_jobs=2) on the same five folds.

The grid is 5 x 5 around the case's C and gamma; or "large", 5 x 5 up to C = 32,768; or "libsvm",
its usual 11 x 10. Peers are compared with jaxsmo in a new process with a filled program cache. The
peer "jaxsmo" is `jaxsmo.sklearn.SVC` in GridSearchCV: name it twice, and the second search reuses
the compiled programs.
"""

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV, PredefinedSplit

import jaxsmo
from benchmarks.cases import load_case, read_cases
from benchmarks.timing import run_in_new_process, time_calls, use_empty_cache
from benchmarks.tools import get_estimator_class

GRID_FACTORS = 4.0 ** np.arange(-2, 3)
GRIDS = {
    "around": lambda C, gamma: {"C": C * GRID_FACTORS, "gamma": gamma * GRID_FACTORS},
    "large": lambda C, gamma: {"C": 8.0 ** np.arange(1, 6), "gamma": gamma * GRID_FACTORS / 4},
    "libsvm": lambda *_: {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)},
}


def time_tune(X, y, grid, repeats=0):
    return time_calls(lambda: jaxsmo.tune(X, y, grid, refit=False), repeats)


def time_grid_search(peer, X, y, grid, folds):
    """A peer's seconds, with new workers, and its score for each C and gamma."""
    estimator = get_estimator_class(peer)(cache_size=4000)
    search = GridSearchCV(estimator, grid, cv=PredefinedSplit(folds), n_jobs=2, refit=False)
    X = X.astype("float32" if peer == "intelex" else float)
    seconds = time_calls(lambda: search.fit(X, y), repeats=0).first
    get_reusable_executor().shutdown()
    points = ((point["C"], point["gamma"]) for point in search.cv_results_["params"])
    return seconds, dict(zip(points, search.cv_results_["mean_test_score"], strict=True))


def add_arguments(parser):
    parser.add_argument("cases", nargs="?", help="a cases file; without one, generated data")
    parser.add_argument("--case", default="small")
    parser.add_argument("--grid", choices=GRIDS, default="around")
    parser.add_argument("--peers", default="scikit-learn,intelex")


@use_empty_cache()
def run(arguments):
    case = read_cases(arguments.cases, arguments.case, "--case")[arguments.case]
    X, y, *_ = load_case(case)
    grid = GRIDS[arguments.grid](case["params"]["C"], case["params"]["gamma"])

    empty = run_in_new_process(time_tune, X, y, grid).first
    first, warm, search = time_tune(X, y, grid, repeats=1)
    print(
        f"{arguments.case}: empty cache {empty:.1f} s, new process {first:.1f} s, warm "
        f"{warm:.1f} s; best {search.best.score:.4f}",
        flush=True,
    )
    for peer in filter(None, arguments.peers.split(",")):
        seconds, scores = time_grid_search(peer, X, y, grid, search.folds)
        difference = max(
            abs(trial.score - scores[trial.svm.C, trial.kernel.gamma]) for trial in search.trials
        )
        print(
            f"  {peer} {seconds:.1f} s ({seconds / first:.1f}x); scores at most "
            f"{100 * difference:.2f} point apart",
            flush=True,
        )
