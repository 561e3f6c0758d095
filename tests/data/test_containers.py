"""Parquet, Excel, Arrow and multilabel files."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import dump_svmlight_file

from jaxsmo import InputError
from jaxsmo.data.readers import delimited
from tests.support.tables import convert_frame, write_parquet, write_workbook


def make_typed_frame(rng):
    count = rng.integers(30, 60)
    columns = {
        "amount": (rng.normal(size=count) * 1000).round(2),
        "count": rng.integers(-5, 5000, count),
        "day": pd.Timestamp("1985-01-01") + pd.to_timedelta(rng.integers(0, 9000, count), "D"),
        "moment": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1e8, count), "s"),
        "wait": pd.to_timedelta(rng.integers(0, 80000, count), "s"),
        "town": rng.choice(["New York", "São Paulo", "a;b", "x, y", "Na"], count),
        "flag": rng.random(count) < 0.5,
    }
    names = rng.permutation(list(columns))[: rng.integers(3, 8)].tolist()
    frame = pd.DataFrame({name: columns[name] for name in dict.fromkeys([*names, "amount"])})
    for name in frame.columns.intersection(["amount", "day", "town"]):
        frame.loc[rng.integers(1, count), name] = None
    return frame.assign(y=rng.choice(["no", "yes"], count))


@pytest.mark.parametrize("seed", range(8))
def test_every_container_and_dialect_gives_one_schema_and_matrix(
    read_training_file, monkeypatch, seed
):
    frame = make_typed_frame(np.random.default_rng(seed))
    arrow, sheet = pa.Table.from_pandas(frame), frame.astype(object).where(frame.notna(), None)
    contents = [write_parquet(frame), write_workbook([list(frame), *sheet.to_numpy().tolist()])]
    for separator, decimal in (",.", ";,", "\t.", "|,"):
        contents.append(frame.to_csv(sep=separator, decimal=decimal, index=False))
    contents.append(frame.to_csv(index=False, date_format="%d/%m/%Y %H:%M:%S"))
    results = [convert_frame(item, missing="mean") for item in (frame, arrow, pl.from_arrow(arrow))]
    results += [read_training_file(content, missing="mean") for content in contents]
    monkeypatch.setattr(delimited, "MIN_ARROW_CELLS", 0)
    results += [read_training_file(content, missing="mean") for content in contents[2:]]
    expected = results[0]
    for result in results:
        assert [(c.name, c.kind, c.categories) for c in result.schema.columns] == [
            (c.name, c.kind, c.categories) for c in expected.schema.columns
        ]
        np.testing.assert_allclose(result.X, expected.X, rtol=1e-12)
        assert result.y.tolist() == frame.y.tolist()


def test_parquet_dtypes_are_kept_and_index_is_ignored(read_training_file, read_test_file):
    frame = pd.DataFrame({"c": pd.Categorical([10, 20, 30, 10]), "y": list("aabb")}, [0, 1, 0, 1])
    for examples in (
        read_training_file(write_parquet(frame)),
        convert_frame(pa.Table.from_pandas(frame)),
        read_training_file(frame.to_csv(), categorical=["c"]),
    ):
        assert examples.schema.get_feature_names() == ["c=10", "c=20", "c=30"]
    table = pa.table(
        {"u": [b"u", b"v"] * 2, "f": pa.array([0.1, 0.2] * 2, pa.float32()), "y": [b"p", b"q"] * 2}
    )
    trained = read_training_file(write_parquet(table), categorical=["f"])
    assert trained.y.tolist() == list("pqpq")
    assert read_test_file(trained, "u,f\nu,0.1\n").X[:].tolist() == [[1, 0, 1, 0]]


def test_sheet_with_a_title_a_footnote_and_merged_cells(read_training_file):
    table = [["x", "z", "y"], [1, 5, "a"], [2, 4, "b"], [4, 4, "a"]]
    rows = [["Sales report"], ["Region:", "North"], [], *table, [], ["Source: the accounts"]]
    text = "\n".join(",".join(map(str, row)) for row in rows)
    for content in write_workbook(rows), text:
        assert read_training_file(content).X.tolist() == [[1, 5], [2, 4], [4, 4]]
    stream = io.BytesIO()
    pd.DataFrame({"y": list("aabb"), "k": [1, 2, 1, 2], "x": [3, 4, 5, 7]}).set_index(
        ["y", "k"]
    ).to_excel(stream)
    assert read_training_file(stream.getvalue(), target="y").y.tolist() == list("aabb")


def test_multilabel_files(read_training_file):
    stream, y = io.BytesIO(), [[1, 1], [0, 0], [1, 0], [0, 1]]
    dump_svmlight_file([[1, 1], [0, 0], [1, -1], [-1, 1]], y, stream, multilabel=True)
    assert (
        read_training_file(stream.getvalue()).y.tolist()
        == read_training_file(b"4 2 2\n" + stream.getvalue()).y.tolist()
        == y
    )
    attributes = "".join(f"@attribute {name} {{0,1}}\n" for name in "abc")
    examples = read_training_file(
        f"@relation 'x: -C 3'\n{attributes}@attribute x numeric\n@data\n1,0,1,5\n0,1,1,6\n"
    )
    assert (examples.classes, examples.X.tolist()) == (("a", "b", "c"), [[5], [6]])
    assert examples.y.tolist() == [[1, 0, 1], [0, 1, 1]]


def test_decompression_bomb_is_rejected(read_training_file):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"], workbook.active["CQ1048576"] = "x", 1
    workbook.save(stream)
    archive_stream = io.BytesIO()
    with zipfile.ZipFile(archive_stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.writestr("xl/sharedStrings.xml", f"<si><t>{'a' * 2**20}</t></si>")
        archive.writestr("xl/worksheets/sheet1.xml", '<c r="A1" t="s"><v>0</v></c>' * 10_000)
    column = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), ["a" * 2**20])
    for content in (
        stream.getvalue(),
        archive_stream.getvalue(),
        write_parquet(pa.table({"c": column})),
    ):
        with pytest.raises(InputError, match="limit"):
            read_training_file(content)
