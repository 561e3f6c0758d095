"""Time a linear model of generated embeddings in .npy files, beside LIBLINEAR.

Both fit `LinearSVC`'s default problem, each in a new process, and jaxsmo through its command and
from an empty cache. The peak memory is of the whole process, with the pages of the mapped file.
"""

import contextlib
import io
import json
import os
import tempfile

import numpy as np

from benchmarks.timing import get_peak_gigabytes, run_in_new_process, time_calls, use_empty_cache

TEST_ROW_COUNT = 5000
OPTIONS = "--kernel linear --multiclass ovr --loss squared_hinge --bias regularised --json"


def generate_embeddings(row_count, width, class_count):
    """Unit rows with a common direction and a decaying spectrum, as sentence embeddings have."""
    generator = np.random.default_rng(0)
    y = generator.integers(class_count, size=row_count)
    X = generator.standard_normal((row_count, width), np.float32)
    X += generator.normal(0, 0.14, (class_count, width)).astype(np.float32)[y] + 0.5
    rotation = np.linalg.qr(generator.normal(size=(width, width)))[0]
    X = X @ (rotation / np.arange(10, width + 10)[:, None] ** 0.5).astype(np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def fit_with_jaxsmo():
    from jaxsmo import cli

    arguments = f"fit X.npy test-X.npy --labels y.npy --test-labels test-y.npy {OPTIONS}"
    with contextlib.redirect_stdout(io.StringIO()) as output:
        cli.run(arguments.split())
    return json.loads(output.getvalue())["accuracy"]


def fit_with_liblinear():
    from sklearn.svm import LinearSVC

    model = LinearSVC(dual=True).fit(np.load("X.npy"), np.load("y.npy"))  # its faster solver here
    return model.score(np.load("test-X.npy"), np.load("test-y.npy"))


def measure(function, directory):
    os.chdir(directory)
    seconds, _, accuracy = time_calls(function, repeats=0)
    return seconds, get_peak_gigabytes(), accuracy


def add_arguments(parser):
    parser.add_argument("--shape", type=int, nargs=3, default=[100_000, 768, 100])


def run(arguments):
    row_count, width, class_count = arguments.shape
    X, y = generate_embeddings(row_count + TEST_ROW_COUNT, width, class_count)
    print(
        f"{row_count:,} x {width} in {class_count} classes: {X[:row_count].nbytes / 2**30:.3f} GB"
    )
    with tempfile.TemporaryDirectory() as directory, use_empty_cache():
        for name, array in ("X", X), ("y", y):
            np.save(f"{directory}/{name}.npy", array[:row_count])
            np.save(f"{directory}/test-{name}.npy", array[row_count:])
        for name, function in ("jaxsmo", fit_with_jaxsmo), ("LIBLINEAR", fit_with_liblinear):
            seconds, peak, accuracy = run_in_new_process(measure, function, directory)
            print(f"{name:10}{seconds:8.1f} s, peak {peak:.3f} GB, accuracy {accuracy}", flush=True)
