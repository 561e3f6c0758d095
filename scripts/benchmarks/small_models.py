"""Measure small models: compressing, training on landmarks, resuming, and serving through ONNX.

The groups are compress, budget, resume, onnx and million. A further one, exact-million, fits the
exact model that `million` is to be compared with, and takes over a minute. Without a cases file
the data is generated. The onnx group needs onnxruntime, and skl2onnx for its peer.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np
from sklearn import svm as peers
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

import jaxsmo
from benchmarks.cases import generate_data, load_case, read_cases
from benchmarks.timing import get_peak_gigabytes, run_in_new_process, time_calls

FILE_CASES, GENERATED_CASES = "a9a,magic,w8a,usps,cadata,ijcnn1", "narrow,ten-classes,regression"
LANDMARK_COUNT, MILLION_LANDMARK_COUNT = 300, 128
ONNX_ROW_COUNT = 8000  # training rows in the onnx group, limited by the time of scikit-learn's fit


class Case:
    def __init__(self, name, case):
        self.name, self.params = name, case["params"]
        self.X, self.y, self.X_test, self.y_test = load_case(case)
        self.is_classifier = case["estimator"] == "SVC"
        C, epsilon = self.params["C"], self.params.get("epsilon")
        svm = jaxsmo.CSVC(C) if self.is_classifier else jaxsmo.SVR(C, epsilon)
        self.fit = functools.partial(jaxsmo.fit, svm=svm, kernel=jaxsmo.RBF(self.params["gamma"]))

    @functools.cached_property
    def full(self):
        return self.fit(self.X, self.y)

    def describe_quality(self, model):
        result = model.predict(self.X_test)
        if self.is_classifier:
            return f"{np.mean(result == self.y_test):.2%}"
        return f"RMSE {np.sqrt(np.mean((result - self.y_test) ** 2)):.4f}"


def time_compress(case):
    full = case.full
    compress = functools.partial(jaxsmo.compress, full, case.X, vectors=full.n_support // 10)
    seconds, _, (small, agreement, _) = time_calls(compress, repeats=0)
    before, after = (time_calls(lambda m=m: m.predict(case.X_test)).warm for m in (full, small))
    return (
        f"{full.n_support:,} vectors {case.describe_quality(full)}, {small.n_support:,} vectors "
        f"{case.describe_quality(small)}; agreement {agreement:.2%}; first call "
        f"{seconds:.1f} s; predicts {before / after:.1f}x faster"
    )


def time_budget(case):
    if not case.is_classifier:
        return None
    fit = functools.partial(case.fit, case.X, case.y, max_vectors=LANDMARK_COUNT)
    _, seconds, model = time_calls(fit, time_limit=0.5)
    features = Nystroem(gamma=case.params["gamma"], n_components=LANDMARK_COUNT, random_state=0)
    peer = make_pipeline(features, peers.LinearSVC(C=case.params["C"]))
    peer_seconds = time_calls(lambda: peer.fit(case.X, case.y), repeats=0).first
    return (
        f"{LANDMARK_COUNT} landmarks {case.describe_quality(model)} in {seconds:.2f} s; "
        f"Nystroem and LinearSVC {case.describe_quality(peer)} in {peer_seconds:.2f} s; "
        f"{peer_seconds / seconds:.1f}x"
    )


def time_resume(case):
    rows = np.random.default_rng(0).permutation(len(case.y))[len(case.y) // 101 :]
    objective, previous_model = case.full.objective, case.fit(case.X[rows], case.y[rows])
    fresh = time_calls(lambda: case.fit(case.X, case.y), repeats=0).first
    fit = functools.partial(case.fit, case.X, case.y, resume=previous_model)
    _, resumed, model = time_calls(fit, time_limit=0.5)
    return (
        f"1% more rows: {resumed:.2f} s, from scratch {fresh:.2f} s, ratio {resumed / fresh:.2f}; "
        f"objectives differ by {abs(model.objective / objective - 1):.0e}"
    )


def time_onnx(case):
    from onnxruntime import InferenceSession

    if not case.is_classifier:
        return None
    X, y, X_test = case.X[:ONNX_ROW_COUNT], case.y[:ONNX_ROW_COUNT].astype(int), case.X_test[:2000]
    model, X32 = case.fit(X, y), X_test.astype(np.float32)
    with tempfile.TemporaryDirectory() as directory:
        jaxsmo.save(model, Path(directory, "model.onnx"), "onnx")
        session = InferenceSession(Path(directory, "model.onnx"))
    agreement = np.mean(session.run(None, {"X": X_test})[0] == model.predict(X_test))

    def describe_times(name, session, X):
        calls = (functools.partial(session.run, None, {"X": rows}) for rows in (X, X[:1]))
        batch, row = (1e3 * time_calls(call).warm for call in calls)
        return f"{name}: {len(X):,} rows {batch:.3g} ms, 1 row {row:.3g} ms"

    line = f"label agreement {agreement:.2%}; {describe_times('jaxsmo', session, X_test)}"
    try:
        from skl2onnx import to_onnx
    except ImportError as error:  # skl2onnx does not always support the latest scikit-learn
        return f"{line}; skl2onnx not run: {error}"
    peer = InferenceSession(to_onnx(peers.SVC(**case.params).fit(X, y), X32).SerializeToString())
    return f"{line}; {describe_times('skl2onnx', peer, X32)}"


def fit_large(rows, max_vectors):
    X, y = generate_data(1_050_000, 20, noise=0.02)
    solver = None if max_vectors else jaxsmo.SMO(memory=2**31)
    fit = functools.partial(jaxsmo.fit, X[:rows], y[:rows], solver=solver, max_vectors=max_vectors)
    seconds, _, model = time_calls(fit, repeats=0)
    return (
        f"{rows:,} x 20, {model.n_support:,} vectors: first call {seconds:.1f} s, peak "
        f"{get_peak_gigabytes():.2f} GB, {np.mean(model.predict(X[-50_000:]) == y[-50_000:]):.2%}"
    )


GROUPS = {
    "compress": time_compress,
    "budget": time_budget,
    "resume": time_resume,
    "onnx": time_onnx,
}


def add_arguments(parser):
    parser.add_argument("groups", nargs="*", choices=[*GROUPS, "million", "exact-million"])
    parser.add_argument("--cases", help="a cases file; without one, generated data")
    parser.add_argument("--only", help="the names of the cases to run")
    parser.add_argument("--landmarks", type=int, default=MILLION_LANDMARK_COUNT, help="for million")


def run(arguments):
    arguments.groups = arguments.groups or [*GROUPS, "million"]
    names = arguments.only or (FILE_CASES if arguments.cases else GENERATED_CASES)
    if groups := [group for group in arguments.groups if group in GROUPS]:
        for case in (Case(*entry) for entry in read_cases(arguments.cases, names).items()):
            for group in groups:
                if line := GROUPS[group](case):
                    print(f"{case.name:12}{group:10}{line}", flush=True)
    if "million" in arguments.groups:
        for rows in (100_000, 1_000_000):
            print(run_in_new_process(fit_large, rows, arguments.landmarks), flush=True)
    if "exact-million" in arguments.groups:
        print(run_in_new_process(fit_large, 1_000_000, None))
