"""Model files written by earlier releases load completely and predict as they did."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import jaxsmo
from tests.support.environment import FIXTURE_DIRECTORY

# fixtures/write_version2.py writes the format 2 files.
MODEL_NAMES = ["version1", "version2-binary", "version2-multiclass", "version2-regression"]


def get_data_path(model_name):
    return FIXTURE_DIRECTORY / f"{model_name.partition('-')[0]}.csv"


def read_predictions(source):
    return pd.read_csv(source, dtype={"customer_id": str})


@pytest.mark.parametrize("is_resaved", [False, True], ids=["original", "resaved"])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_predict_command_reproduces_recorded_output(run_cli, name, is_resaved):
    path = FIXTURE_DIRECTORY / f"{name}.npz"
    if is_resaved:
        path = jaxsmo.save(jaxsmo.load(path), "model.npz")
    expected = read_predictions(FIXTURE_DIRECTORY / f"{name}.predictions.csv")
    flags = [
        flag
        for prefix, flag in [("score", "--scores"), ("probability", "--probabilities")]
        if expected.columns.str.startswith(prefix).any()
    ]
    result = run_cli("predict", path, get_data_path(name), *flags)
    assert result.status == 0, result.err
    actual = read_predictions(io.StringIO(result.out))
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=1e-9)


def test_version_2_model_predicts_from_a_typed_frame():
    frame = pd.read_csv(get_data_path("version2"), dtype={"zone": str})
    frame["opened"] = pd.to_datetime(frame.opened, format="%d/%m/%Y")
    model = jaxsmo.load(FIXTURE_DIRECTORY / "version2-binary.npz")
    with pytest.warns(UserWarning, match="'unseen'"):
        actual = model.decision_function(frame)
    expected = read_predictions(FIXTURE_DIRECTORY / "version2-binary.predictions.csv").score
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_resaving_preserves_every_array_and_header_field(tmp_path, name):
    path = FIXTURE_DIRECTORY / f"{name}.npz"
    expected = dict(np.load(path))
    actual = dict(np.load(jaxsmo.save(jaxsmo.load(path), tmp_path / "model.npz")))
    expected_header, actual_header = (
        json.loads(arrays.pop("header").item()) for arrays in (expected, actual)
    )
    np.testing.assert_equal(actual, expected)
    assert name.startswith(f"version{expected_header.pop('version')}")
    expected_schema, actual_schema = expected_header.pop("schema"), actual_header["schema"]
    if expected_header["columns"] is None:  # format 1 has the names only in its schema
        del expected_header["columns"]
    assert {key: actual_header[key] for key in expected_header} == expected_header
    for key, value in expected_schema.items():
        if key not in ("columns", "ids"):
            assert actual_schema[key] == value, key
            continue
        for actual_column, column in zip(actual_schema[key], value, strict=True):
            assert actual_column["categories"] == (column["categories"] or [])
            assert all(
                actual_column[field] == column[field] for field in ("place", "name", "means")
            )


def test_version_2_schema_gains_column_kinds():
    schema = jaxsmo.load(FIXTURE_DIRECTORY / "version2-binary.npz").schema
    actual = [(c.name, c.kind, c.date_order, c.is_declared) for c in schema.columns]
    assert actual == [
        ("opened", "date", "dmy", False),
        ("income", "number", None, False),
        ("home", "category", None, False),
        ("zone", "category", None, True),
        ("debt", "number", None, False),
    ]
