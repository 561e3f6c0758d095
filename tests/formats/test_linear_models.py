"""Weights-only model files, and LIBLINEAR's format."""

import shutil
import subprocess

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import jaxsmo
from jaxsmo import InputError, Linear, fit
from tests.support.datasets import make_blobs, make_samples
from tests.support.settings import LINEAR_VARIANTS, SQUARED_HINGE

ROW_COUNT = 120


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_vectors_false_saves_only_weights(multiclass, tmp_path):
    X, y = make_blobs(ROW_COUNT, 4)
    model = fit(X, y, svm=SQUARED_HINGE, kernel=Linear(), multiclass=multiclass)
    for vectors, reduced in (None, None), (False, "weights"):
        jaxsmo.save(model, tmp_path / "model", vectors=vectors)
        loaded = jaxsmo.load(tmp_path / "model")
        assert loaded.reduced == reduced and loaded.svm == SQUARED_HINGE
        np.testing.assert_allclose(loaded.decision_function(X), model.decision_function(X))
    np.testing.assert_allclose(loaded.vectors, model.w)
    with pytest.raises(InputError, match="holds only w"):
        fit(X, y, svm=SQUARED_HINGE, kernel=Linear(), multiclass=multiclass, resume=loaded)
    with pytest.raises(InputError, match="holds only w"):
        jaxsmo.save(loaded, tmp_path / "model", vectors=True)


def test_large_support_set_is_saved_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxsmo.model.weights.MAX_KEPT_BYTES", 100)
    model = fit(*make_samples(ROW_COUNT), svm=SQUARED_HINGE, kernel=Linear())
    for vectors, count in (None, 1), (True, model.n_support):
        jaxsmo.save(model, tmp_path / "model", vectors=vectors)
        assert len(jaxsmo.load(tmp_path / "model").vectors) == count


@pytest.mark.parametrize("class_count", [2, 3])
def test_support_count_is_saved_with_weights(run_cli, monkeypatch, class_count):
    monkeypatch.setattr("jaxsmo.model.weights.MAX_KEPT_BYTES", 100)
    X, y = make_blobs(ROW_COUNT, class_count)
    np.savez("data.npz", X=X, y=y)
    options = "--kernel linear --loss squared_hinge --multiclass ovr --model m.npz --json"
    expected = run_cli("fit", "data.npz", *options.split()).json["n_support"]
    jaxsmo.save(jaxsmo.load("m.npz"), "copy.npz", vectors=False)
    for path in ("m.npz", "copy.npz"):
        model = jaxsmo.load(path)
        assert model.reduced == "weights" and model.n_support == expected > class_count
        assert run_cli("inspect", path, "--json").json["n_support"] == expected
    assert f"{expected:,} (the model holds only w)" in run_cli("inspect", "m.npz").out

    jaxsmo.save(model, "text", "liblinear")
    assert jaxsmo.load("text").n_support is None and repr(jaxsmo.load("text"))
    assert "not recorded" in run_cli("inspect", "text").out


@pytest.mark.skipif(not shutil.which("liblinear-train"), reason="needs LIBLINEAR's programs")
@pytest.mark.parametrize(
    ("svm", "class_count", "flags"),
    [
        (SQUARED_HINGE, 3, "-s 2 -B 2"),
        (LINEAR_VARIANTS[2], 2, "-s 3"),
        (LINEAR_VARIANTS[3], 3, "-s 13 -B 1"),
    ],
)
def test_liblinear_format_round_trips_with_liblinear(svm, class_count, flags, tmp_path):
    X, y = make_blobs(ROW_COUNT, class_count)
    y, (data, path, output_path) = (
        7 - 2 * y,
        (str(tmp_path / name) for name in ("data", "model", "out")),
    )
    dump_svmlight_file(X, y, data, zero_based=False)

    def matches_liblinear_predict(model):
        subprocess.run(["liblinear-predict", "-q", data, path, output_path], check=True)
        return np.allclose(np.loadtxt(output_path), model.predict(X), atol=1e-4)

    model = fit(X, y, svm=svm, kernel=Linear(), multiclass="ovr")
    jaxsmo.save(model, path, "liblinear")
    assert matches_liblinear_predict(model) and matches_liblinear_predict(jaxsmo.load(path))
    subprocess.run(["liblinear-train", "-q", *flags.split(), data, path], check=True)
    assert matches_liblinear_predict(jaxsmo.load(path))


def test_liblinear_format_rejects_unsupported_models(tmp_path, write_file):
    model = fit(*make_blobs(ROW_COUNT, 4), svm=SQUARED_HINGE, kernel=Linear())
    with pytest.raises(InputError, match="cannot hold one-vs-one"):
        jaxsmo.save(model, tmp_path / "model", "liblinear")
    text = "solver_type {}\nnr_class 2\nlabel 1 -1\nnr_feature 2\nbias -1\nw\n0.5 \n"
    with pytest.raises(InputError, match="truncated"):
        jaxsmo.load(write_file(text.format("L2R_L2LOSS_SVC")))
    with pytest.raises(InputError, match="L2R_LR is not supported"):
        jaxsmo.load(write_file(text.format("L2R_LR")))
