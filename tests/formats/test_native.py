"""The .npz model format."""

import dataclasses
import json

import numpy as np
import pytest
import scipy.sparse

import jaxsmo
from jaxsmo import InputError, fit, load, save
from tests.support.datasets import make_blobs, make_samples
from tests.support.environment import FIXTURE_DIRECTORY
from tests.support.settings import FORMULATIONS, get_type_name


@pytest.mark.parametrize("svm", FORMULATIONS, ids=get_type_name)
@pytest.mark.parametrize("to_matrix", [np.asarray, scipy.sparse.csr_array])
def test_save_and_load_preserve_every_field(tmp_path, svm, to_matrix):
    X, y = make_blobs(60, 3)
    is_classifier = svm.task == "classification"
    labels = np.array(["é", "b", "=1"])[y] if is_classifier else y
    model = fit(
        to_matrix(X),
        labels,
        svm=svm,
        probability=is_classifier,
        scale="range" if to_matrix is np.asarray else "none",
    )
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    model = dataclasses.replace(model, platform=None)  # `platform` is not saved
    for field in dataclasses.fields(model):
        original, restored = getattr(model, field.name), getattr(loaded, field.name)
        np.testing.assert_equal(
            *(
                part.toarray() if scipy.sparse.issparse(part) else part
                for part in (original, restored)
            )
        )
    assert (loaded.predict(X) == model.predict(X)).all()


def test_model_from_train_can_be_saved(tmp_path):
    X, y = make_samples(60)
    model = jaxsmo.train(X, y)
    save(model, tmp_path / "model")
    np.testing.assert_allclose(
        load(tmp_path / "model").decision_function(X), model.decision_function(X), atol=1e-5
    )


def test_failed_save_preserves_existing_file(tmp_path):
    X, y = make_samples(60)
    (tmp_path / "model").write_text("earlier")
    with pytest.raises(InputError, match="kernel function"):
        save(fit(X, y, kernel=lambda A, B: A @ B.T), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("format", ["npz", "libsvm"])
def test_corrupt_file_raises_input_error(tmp_path, format):
    (X, y), path, rng = make_blobs(30, 3), tmp_path / "model", np.random.default_rng(0)
    save(fit(X, y), path, format)
    content = path.read_bytes()
    for length in rng.integers(0, len(content), 60):
        path.write_bytes(content[:length])
        with pytest.raises(InputError):
            load(path)
    rejected_count = 0
    for index in rng.integers(0, 200 if format == "libsvm" else len(content), 300):
        path.write_bytes(
            content[:index] + bytes([rng.choice(list(b"9 -x\n\xff"))]) + content[index + 1 :]
        )
        try:
            assert load(path).coef.shape[0] == 2
        except InputError:
            rejected_count += 1
    assert rejected_count > 100


def test_newer_or_inconsistent_file_is_rejected(tmp_path):
    arrays = dict(np.load(FIXTURE_DIRECTORY / "version1.npz"))
    newer = json.dumps(json.loads(arrays["header"].item()) | {"version": 99}).encode()
    for change, message in [
        ({"header": newer}, "upgrade jaxsmo"),
        ({"coef": arrays["coef"][:, 1:]}, "damaged"),
        ({"coef": np.array([None])}, "pickle"),
    ]:
        np.savez(tmp_path / "model.npz", **arrays | change)
        with pytest.raises(InputError, match=message):
            load(tmp_path / "model.npz")


def test_corrupt_zip_directory_never_changes_the_model(tmp_path):
    path, content = tmp_path / "model", (FIXTURE_DIRECTORY / "version1.npz").read_bytes()
    scaling = load(FIXTURE_DIRECTORY / "version1.npz").scaling
    rejected_count = 0
    for offset in range(content.rindex(b"platt.npy") - 46, len(content)):
        for bit in (1, 32, 64):
            path.write_bytes(
                content[:offset] + bytes([content[offset] ^ bit]) + content[offset + 1 :]
            )
            try:
                model = load(path)
            except InputError:
                rejected_count += 1
            else:
                np.testing.assert_equal(model.scaling, scaling)
                assert model.platt is not None
    assert rejected_count > 100


@pytest.mark.parametrize("version", [1, 2])
def test_renamed_array_is_rejected(tmp_path, version):
    path = FIXTURE_DIRECTORY / "version1.npz"
    if version == 2:
        save(load(path), path := tmp_path / "new.npz")
    arrays = dict(np.load(path))
    for name in arrays:
        renamed = {key.upper() if key == name else key: value for key, value in arrays.items()}
        np.savez(tmp_path / "model.npz", **renamed)
        with pytest.raises(InputError, match="damaged"):
            load(tmp_path / "model.npz")


def test_missing_array_is_rejected(tmp_path):
    save(load(FIXTURE_DIRECTORY / "version1.npz"), tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    del arrays["platt"]
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(InputError, match="'platt' is missing"):
        load(tmp_path / "model.npz")
