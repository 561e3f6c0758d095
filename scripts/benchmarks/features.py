"""Time each feature and interface on generated data, beside what a user would otherwise run."""

import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import jaxsmo
from benchmarks.cases import generate_data
from benchmarks.timing import get_peak_gigabytes, run_in_new_process, time_calls, use_empty_cache

IRIS = Path(__file__).parents[2] / "data" / "iris-versicolor.txt"


def print_times(name, seconds, peer_seconds=None, note=""):
    peer_cell = f"{peer_seconds:10.4g} s" if peer_seconds else ""
    print(f"{name:44}{seconds:10.4g} s{peer_cell}  {note}", flush=True)


def print_warm_times(name, *functions, note="", repeats=3):
    """Time jaxsmo's function, and optionally a peer's."""
    print_times(name, *(time_calls(function, repeats).warm for function in functions), note=note)


def time_interfaces():
    import jax
    import jax.numpy as jnp
    from sklearn.calibration import CalibratedClassifierCV
    from sklearnex.svm import SVC as Peer

    from jaxsmo.sklearn import SVC

    X, y = generate_data(20_000, 12)
    X32 = X.astype("float32")
    sign = 2 * y - 1
    settings = {"svm": jaxsmo.CSVC(10.0), "kernel": jaxsmo.RBF(0.1)}
    peer, fit = Peer(C=10, gamma=0.1, cache_size=4000), functools.partial(jaxsmo.fit, **settings)
    train = jax.jit(functools.partial(jaxsmo.train, y=sign))

    def compute_kernel(A, B):
        return jnp.exp(0.2 * A @ B.T - 0.1 * (A * A).sum(1)[:, None] - 0.1 * (B * B).sum(1))

    def compute_loss(settings):
        scores = train(X32, **settings).decision_function(X32[:4000])
        return jnp.mean(jax.nn.softplus(-sign[:4000] * scores))

    gradient = jax.jit(jax.value_and_grad(compute_loss))
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    name = "20,000 x 12: fit, float64 input"
    print_warm_times(name, lambda: fit(X, y), lambda: peer.fit(X32, y), note="intelex")
    print_warm_times("  fit, float32 input", lambda: fit(X32, y))
    print_warm_times("  estimator", lambda: SVC(C=10, gamma=0.1).fit(X, y))
    print_warm_times("  train under jit", lambda: train(X32, **settings).bias.block_until_ready())
    print_warm_times("  with weights", lambda: fit(X, y, weights=weights))
    calibrated = CalibratedClassifierCV(peer, ensemble=False)
    calls = lambda: fit(X, y, probability=True), lambda: calibrated.fit(X32, y)
    print_warm_times("  with probabilities", *calls, note="intelex, calibrated")
    print_warm_times("  with intervals", lambda: fit(X, y, intervals=True))
    print_warm_times("  with a kernel function", lambda: fit(X, y, kernel=compute_kernel))
    name = "  a validation loss with its gradient"
    print_warm_times(name, lambda: jax.block_until_ready(gradient(settings)))
    model = fit(X, y)
    print_warm_times(
        "  predict; evaluate", lambda: model.predict(X), lambda: jaxsmo.evaluate(model, X, y)
    )
    with tempfile.TemporaryDirectory() as directory:
        print_warm_times("  save", lambda: jaxsmo.save(model, f"{directory}/model"))
        print_warm_times("  load", lambda: jaxsmo.load(f"{directory}/model"))


def time_small():
    from sklearn.svm import SVC as Peer

    from jaxsmo.sklearn import SVC

    for rows, classes in [(300, 2), (300, 3), (5000, 2)]:
        X, y = generate_data(rows, 10, classes)
        models = SVC(), Peer()
        name = f"estimator fit, {rows} rows, {classes} classes"
        fits = (functools.partial(model.fit, X, y) for model in models)
        print_warm_times(name, *fits, note="scikit-learn", repeats=30)
        predictions = (functools.partial(model.predict, X[:1]) for model in models)
        print_warm_times("  predict one row", *predictions, note="scikit-learn", repeats=300)


def time_process():
    from sklearn.datasets import dump_svmlight_file

    script = (
        f"import numpy, sklearn.svm; d = numpy.loadtxt({str(IRIS)!r}, delimiter=','); "
        "print(sklearn.svm.SVC().fit(d[:, :4], d[:, 4]).score(d[:, :4], d[:, 4]))"
    )
    with tempfile.TemporaryDirectory() as directory, use_empty_cache():

        def time_command(*command, repeats=0):
            options = {"check": True, "capture_output": True, "cwd": directory}
            return time_calls(lambda: subprocess.run(command, **options), repeats)

        time_fit = functools.partial(time_command, sys.executable, "-m", "jaxsmo", "fit")
        first, warm, _ = time_fit(IRIS, repeats=5)
        print_times("jaxsmo fit on iris, first run", first)
        peer = time_command(sys.executable, "-c", script, repeats=5).warm
        print_times("  later runs", warm, peer, "a scikit-learn script")
        X, y = generate_data(20_000, 50, noise=0.8)
        dump_svmlight_file(X, y, f"{directory}/data", zero_based=False)
        peer = shutil.which("svm-train") and time_command("svm-train", "-g", "0.01", "data").first
        first = time_fit("data", "--gamma", "0.01").first
        print_times(
            "jaxsmo fit on 20,000 x 50, first run", first, peer, "svm-train" if peer else ""
        )


def _fit_large(rows, features, is_linear):
    X, y = generate_data(rows, features, noise=0.2 if is_linear else 0.02)
    settings = {"kernel": jaxsmo.Linear()} if is_linear else {"solver": jaxsmo.SMO(memory=2**31)}
    first, _, model = time_calls(fit := lambda: jaxsmo.fit(X, y, **settings), repeats=0)
    sizes = f"peak {get_peak_gigabytes():.2f} GB, data {X.nbytes / 2**30:.2f} GB"
    seconds = time_calls(fit, repeats=0).first if is_linear else first
    return seconds, f"{model.n_support:,} support vectors, {sizes}"


def time_scale():
    for rows in (200_000, 2_000_000):
        seconds, details = run_in_new_process(_fit_large, rows, 50, True)
        print_times(f"{rows:,} x 50, linear, warm", seconds, note=details)


def time_million():
    seconds, details = run_in_new_process(_fit_large, 1_000_000, 20, False)
    print_times("1,000,000 x 20, RBF, first call", seconds, note=details)


PARTS = {
    part.__name__.removeprefix("time_"): part
    for part in (time_interfaces, time_small, time_process, time_scale, time_million)
}


def add_arguments(parser):
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: all")


def run(arguments):
    for name in arguments.parts or PARTS:
        PARTS[name]()
