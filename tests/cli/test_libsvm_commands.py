"""`svm-train` and `svm-predict`, against LIBSVM's own programs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from tests.support.datasets import make_blobs

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs libsvm-tools")


def run_libsvm(*arguments):
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def write_data(class_count=3, is_precomputed=False):
    X, y = make_blobs(150, class_count)
    X = np.c_[np.arange(150) + 1, X @ X.T] if is_precomputed else X
    dump_svmlight_file(X, np.array([7, -2, 3])[y], "data", zero_based=is_precomputed)


def read_header(path):
    lines = Path(path).read_text().partition("\nSV\n")[0].splitlines()
    return dict(line.split(" ", 1) for line in lines)


@needs_libsvm
@pytest.mark.parametrize(
    ("class_count", "flags"),
    [
        (2, ""),
        (3, "-c 4 -w-2 3 -w7 0.5 -h 0 -m 50"),
        (3, "-s 1 -n 0.3 -t 1 -d 2 -r 1"),
        (2, "-s 2 -n 0.2 -g 0.1"),
        (3, "-s 3 -p 0.5 -t 0"),
        (3, "-s 4 -t 3 -g 0.01"),
        (3, "-t 4"),
    ],
)
def test_files_and_output_match_libsvm(run_cli, class_count, flags):
    write_data(class_count, is_precomputed=flags == "-t 4")
    flags = [*flags.split(), "-e", "1e-6", "-q"]
    assert run_cli("svm-train", *flags, "data") == (0, "", "")
    run_libsvm("svm-train", *flags, "data", "expected.model")
    actual, expected = read_header("data.model"), read_header("expected.model")
    assert actual.keys() == expected.keys() and actual.get("label") == expected.get("label")
    rhos = [np.array(header["rho"].split(), float) for header in (actual, expected)]
    np.testing.assert_allclose(*rhos, atol=1e-3)
    printed = run_libsvm("svm-predict", "data", "data.model", "expected.out")
    assert run_cli("svm-predict", "data", "data.model", "out").out == printed
    run_cli("svm-predict", "data", "expected.model", "other.out")
    for path in "out", "other.out":  # a one-class model's free vectors score within rounding of 0
        is_close = np.isclose(np.loadtxt(path), np.loadtxt("expected.out"), atol=1e-3)
        assert is_close.mean() >= (0.95 if flags[:2] == ["-s", "2"] else 1)


@needs_libsvm
@pytest.mark.parametrize(("class_count", "flags"), [(2, "-s 0"), (3, "-s 0"), (3, "-s 3")])
def test_probabilities_match_libsvm(run_cli, class_count, flags):
    write_data(class_count)
    run_cli("svm-train", *flags.split(), "-b", 1, "data")
    run_libsvm("svm-train", *flags.split(), "-b", "1", "data", "expected.model")
    slopes = [read_header(f"{name}.model")["probA"].split() for name in ("data", "expected")]
    np.testing.assert_allclose(*np.array(slopes, float), rtol=0.3)
    printed = run_libsvm("svm-predict", "-b", "1", "data", "data.model", "expected.out")
    assert run_cli("svm-predict", "-b", 1, "data", "data.model", "out").out == printed
    actual, expected = (Path(path).read_text().splitlines() for path in ("out", "expected.out"))
    assert actual[0] == expected[0] or flags == "-s 3"
    np.testing.assert_allclose(np.loadtxt(actual[1:]), np.loadtxt(expected[1:]), atol=5e-3)


@needs_libsvm
@pytest.mark.parametrize("flags", ["-s 0", "-s 2", "-s 3"])
def test_leave_one_out_matches_libsvm(run_cli, flags):
    write_data()
    arguments = *flags.split(), "-q", "-v", "150", "data"
    outputs = run_cli("svm-train", *arguments).out, run_libsvm("svm-train", *arguments)
    texts, values = zip(
        *((re.split(r"[\d.]+", s), re.findall(r"[\d.]+", s)) for s in outputs), strict=True
    )
    assert texts[0] == texts[1] and not Path("data.model").exists()
    np.testing.assert_allclose(*np.array(values, float), rtol=2e-3)


@pytest.mark.skipif(not shutil.which("svm-grid"), reason="needs libsvm-tools")
def test_svm_grid_runs_our_trainer(run_cli):
    write_data()
    trainer = Path(sys.executable).with_name("jaxsmo-svm-train")
    grid = "-log2c -9,1,10 -log2g -2,-2,1 -gnuplot null -out null data"
    script = sys.executable, shutil.which("svm-grid")
    C, gamma, rate = run_libsvm(*script, "-svmtrain", trainer, *grid.split()).split()[-3:]
    printed = run_cli("svm-train", "-c", C, "-g", gamma, "-v", 5, "data").out
    assert printed == f"Cross Validation Accuracy = {float(rate):g}%\n"


@pytest.mark.parametrize(
    ("command", "fragment"),
    [
        ("svm-train -x 1 data", "-x"),
        ("svm-train -s 7 data", "0 to 4"),
        ("svm-train -c high data", "'high'"),
        ("svm-train -c -1 data", "C must be"),
        ("svm-train -v 1 data", "2 or more"),
        ("svm-train -s 2 -b 1 data", "one-class"),
        ("svm-train data data", "data"),
        ("svm-predict data model", "TEST MODEL OUTPUT"),
        ("fit data -c 4", "jaxsmo svm-train"),
        ("fit -w-1 4 data", "jaxsmo svm-train"),
    ],
)
def test_bad_arguments_are_named(run_cli, command, fragment):
    write_data()
    run_cli(*command.split()).assert_error(fragment)
