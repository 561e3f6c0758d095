"""LIBSVM's model and precomputed-kernel formats."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from jaxsmo import InputError, fit, load, save
from tests.support.datasets import make_blobs, make_samples
from tests.support.environment import FIXTURE_DIRECTORY

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs libsvm-tools")


def run_libsvm(*arguments):
    subprocess.run([str(argument) for argument in arguments], check=True, capture_output=True)


@pytest.fixture
def write_libsvm_data(tmp_path):
    def write_data(class_count):
        X, y = make_blobs(90, class_count, feature_count=3)
        dump_svmlight_file(X, np.array([7, -2, 3, 0])[y], str(tmp_path / "data"), zero_based=False)
        return X

    return write_data


LIBSVM_TEXT = (
    "svm_type c_svc\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 2\nrho 0\nlabel 1 -1\n"
    "nr_sv 1 1\nSV\n1 1:1\n-1 1:-1\n"
)
LIBLINEAR_TEXT = "solver_type L2R_L2LOSS_SVC\nnr_class 2\nlabel 1 -1\nnr_feature 1\nbias -1\nw\n2\n"
CALIBRATED_TEXT = LIBSVM_TEXT.replace("nr_sv", "probA -2\nprobB 0.5\nnr_sv")


def test_loaded_model_accepts_trailing_zero_column(tmp_path):
    X, y = make_samples(60)
    X[:, -1] = 0
    model = fit(X, y)
    save(model, tmp_path / "model", "libsvm")
    np.testing.assert_allclose(load(tmp_path / "model").pair_scores(X), model.pair_scores(X))


def test_export_of_scaled_model_is_rejected(tmp_path):
    with pytest.raises(InputError, match="scaling or its encoding"):
        save(load(FIXTURE_DIRECTORY / "version1.npz"), tmp_path / "model", "libsvm")


@needs_libsvm
@pytest.mark.parametrize(
    ("options", "class_count"),
    [
        ("-s 0 -t 2 -b 1", 2),
        ("-s 0 -t 2 -b 1 -w7 9", 2),
        ("-s 0 -t 1 -r 1 -b 1", 4),
        ("-s 1 -t 0", 3),
        ("-s 2", 2),
        ("-s 3 -t 3", 2),
        ("-s 4", 2),
    ],
)
def test_imported_model_matches_svm_predict(tmp_path, write_libsvm_data, options, class_count):
    X = write_libsvm_data(class_count)
    data, path, output_path = (tmp_path / name for name in ("data", "model", "out"))
    run_libsvm("svm-train", *options.split(), data, path)
    run_libsvm("svm-predict", data, path, output_path)
    model = load(path)
    is_decisive = abs(model.pair_scores(X)).min(axis=1) > 1e-9
    np.testing.assert_allclose(
        model.predict(X)[is_decisive], np.loadtxt(output_path)[is_decisive], atol=1e-9
    )
    if "-b" in options:
        run_libsvm("svm-predict", "-b", "1", data, path, output_path)
        table = np.loadtxt(output_path, skiprows=1)
        file_labels = [*map(int, output_path.read_text().splitlines()[0].split()[1:])]
        columns = [1 + file_labels.index(label) for label in model.labels]
        np.testing.assert_allclose(model.predict_proba(X), table[:, columns], atol=0.01)


@needs_libsvm
@pytest.mark.parametrize(
    ("options", "class_count"),
    [
        ("--probability", 2),
        ("--kernel quadratic --probability", 4),
        ("--svm nu-svc --nu 0.9 --kernel linear", 3),
        ("--svm one-class", 2),
        ("--svm svr", 2),
    ],
)
def test_exported_model_matches_in_svm_predict(run_cli, write_libsvm_data, options, class_count):
    X = write_libsvm_data(class_count)
    assert (
        run_cli("fit", "data", "--model", "model.npz", *options.split()).status
        == run_cli("export", "model.npz", "model").status
        == 0
    )
    run_libsvm("svm-predict", "data", "model", "out")
    model = load("model.npz")
    is_decisive = abs(model.pair_scores(X)).min(axis=1) > 1e-9
    np.testing.assert_allclose(
        np.loadtxt("out")[is_decisive], model.predict(X)[is_decisive], atol=1e-9
    )
    if model.platt is not None:
        np.testing.assert_allclose(
            load("model").predict_proba(X), model.predict_proba(X), atol=1e-9
        )


@pytest.mark.parametrize(
    ("original", "replacement"),
    [("nr_sv 1 1", "nr_sv 1 2"), ("label 1 -1", "label 1 1"), ("SV\n", "prxbA 1\nSV\n")],
)
def test_inconsistent_header_is_rejected(write_file, original, replacement):
    with pytest.raises(InputError, match="damaged"):
        load(write_file(LIBSVM_TEXT.replace(original, replacement)))


@pytest.mark.parametrize("text", [LIBLINEAR_TEXT, CALIBRATED_TEXT], ids=["liblinear", "libsvm"])
@pytest.mark.parametrize(("first", "second"), [(1, 0), (0, 1), (1, -1), (-1, 1)])
def test_positive_score_predicts_the_greater_label(write_file, text, first, second):
    model = load(write_file(text.replace("label 1 -1", f"label {first} {second}")))
    rows = np.array([[1.0], [-1.0], [0.0]])  # the last scores 0, which predicts the second label
    assert model.classes.tolist() == sorted([first, second])
    assert model.predict(rows).tolist() == [first, second, second]
    assert (model.decision_function(rows[:2]) > 0).tolist() == [first > second, second > first]
    if model.platt is not None:
        expected = 1 / (1 + np.exp(-2 * (1 - np.exp(-4)) + 0.5))
        assert model.predict_proba(rows)[0, int(first > second)] == pytest.approx(expected)


def test_table_with_ambiguous_target_is_rejected(run_cli, write_file):
    write_file(LIBSVM_TEXT, "model")
    write_file("1,2\n")
    for command in ("predict", "plot"):
        run_cli(command, "model", "data.txt").assert_error("--target none")
    for target, score in [("none", 0.01798), ("2", 0.98168)]:
        output = run_cli("predict", "model", "data.txt", "--scores", "--target", target).out
        assert float(output.split(",")[-1]) == pytest.approx(score, abs=1e-5)
    assert run_cli("evaluate", "model", write_file("1,1\n-1,-1\n"), "--json").json["accuracy"] == 1


def test_single_class_model_predicts_its_label(run_cli, write_file):
    text = (
        "svm_type c_svc\nkernel_type rbf\ngamma 0.5\nnr_class 1\ntotal_sv 0\nrho\nlabel 7\n"
        "nr_sv 0\nSV\n"
    )
    write_file(text, "model")
    for content in ("7 1:1 2:3\n3 2:1\n", "1,3,7\n0,1,3\n"):
        assert run_cli("predict", "model", write_file(content)).out.split() == [
            "prediction",
            "7",
            "7",
        ]
        assert run_cli("evaluate", "model", "data.txt", "--json").json["accuracy"] == 0.5
    assert run_cli("inspect", "model").status == run_cli("plot", "model", "data.txt").status == 0
    assert run_cli("export", "model", "again").status == 0 and Path("again").read_text() == text


@needs_libsvm
def test_precomputed_format_matches_svm_train(run_cli, write_file):
    X, y = make_samples(50)
    K, rows = X @ X[:40].T, np.random.default_rng(0).permutation(40)[:30]

    def format_rows(indices, get_serial):
        values = (" ".join(f"{j}:{v}" for j, v in enumerate(K[i], 1)) for i in indices)
        return "".join(
            f"{y[i]} 0:{get_serial(i)} {v}\n" for i, v in zip(indices, values, strict=True)
        )

    write_file(format_rows(rows, lambda i: i + 1), "train")
    write_file(format_rows(range(40, 50), lambda i: 0), "test")
    run_libsvm("svm-train", "-s", "3", "-t", "4", "-e", "1e-6", "train", "libsvm.model")
    run_libsvm("svm-predict", "test", "libsvm.model", "out")
    options = "--svm svr --kernel precomputed --tol 1e-6 --model m"
    assert run_cli("fit", "train", "test", *options.split()).status == 0
    for get_serial in (lambda i: "?", lambda i: i + 1):
        output = run_cli("predict", "m", write_file(format_rows(range(40, 50), get_serial))).out
        np.testing.assert_allclose(
            np.array(output.split()[1:], float), np.loadtxt("out"), atol=1e-3
        )
    run_cli("predict", "m", write_file("1 0:1 1:2\n")).assert_error("numbered up to")
    run_cli("fit", write_file("1 0:1 1:1 2:0\n-1 0:7 1:0 2:1\n"), *options.split()).assert_error(
        "line 2", "serial"
    )
