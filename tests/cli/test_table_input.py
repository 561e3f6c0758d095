"""Commands on raw tables: default scaling, id columns, totals rows and file formats."""

import dataclasses
import io
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import svm as sklearn_svm

import jaxsmo
from tests.support.datasets import make_loan_table
from tests.support.tables import write_parquet


def parse_predictions(cli_result):
    assert cli_result.status == 0, cli_result.err
    return pd.read_csv(io.StringIO(cli_result.out), dtype={"customer_id": str})


def test_default_regression_matches_standardised_sklearn_svr(run_cli):
    frame = make_loan_table()[["customer_id", "debt", "home", "income"]]
    frame.to_csv("t.csv", index=False)
    text = run_cli("fit", "t.csv", "--svm", "svr", "--tol", 1e-5, "--model", "m").out
    assert text.startswith("training RMSE") and "(the mean)" in text and "training rows" in text
    assert re.search(r"scaled +debt; the target", text)
    debt, y = frame.debt.to_numpy(), frame.income.to_numpy()
    X = np.column_stack([(debt - debt.mean()) / debt.std(), pd.get_dummies(frame.home)])
    expected = (
        sklearn_svm.SVR(tol=1e-6).fit(X, (y - y.mean()) / y.std()).predict(X) * y.std() + y.mean()
    )
    actual = parse_predictions(run_cli("predict", "m", "t.csv"))
    np.testing.assert_allclose(actual.prediction, expected, rtol=1e-3)
    assert actual.customer_id.tolist() == frame.customer_id.tolist()

    resumed = run_cli("fit", "t.csv", "--resume", "m", "--json").json
    assert resumed["svm"]["epsilon"] == pytest.approx(0.1 * y.std())
    assert resumed["rmse"] == pytest.approx(np.mean((expected - y) ** 2) ** 0.5, rel=1e-3)
    explicit = run_cli("fit", "t.csv", "--svm", "svr", "--epsilon", 1e6, "--json").json
    assert explicit["svm"]["epsilon"] == 1e6 and explicit["n_support"] == 0


@pytest.mark.parametrize(
    ("arguments", "scaled"),
    [
        ("t.csv", True),
        ("t.csv --gamma scale", True),
        ("t.csv --gamma 1 --scale numeric", True),
        ("t.csv --gamma 1", False),
        ("t.csv --spread 1", False),
        ("t.csv 1 0.001 rbf", False),
        ("t.csv --scale none", False),
        ("t.npz", False),
        ("t.libsvm", False),
    ],
)
def test_default_scaling_applies_only_to_tables_without_explicit_gamma(
    run_cli, write_file, arguments, scaled
):
    write_file("a,y\n1,0\n2,0\n8,1\n9,1\n", "t.csv")
    write_file("0 1:1\n0 1:2\n1 1:8\n1 1:9\n", "t.libsvm")
    np.savez("t.npz", X=[[1], [2], [8], [9]], y=[0, 0, 1, 1])
    assert run_cli("fit", *arguments.split(), "--json").json["scaled"] == scaled


def test_model_below_baseline_is_reported(run_cli):
    make_loan_table().to_csv("t.csv", index=False)
    text = run_cli("fit", "t.csv", "--scale", "none").out
    assert "no better than the baseline" in text and "--scale numeric" in text
    assert run_cli("fit", "t.csv", "--json").json["beats_baseline"]


def test_ids_are_preserved_including_dropped_rows(run_cli, write_file):
    write_file("a,y,ref\n1,lo,A\n2,lo,B\n8,hi,C\n9,hi,D\n")
    run_cli("fit", "data.txt", "--id", "ref", "--missing", "drop", "--model", "m")
    write_file("ref,a\n007,1\n=1+1,9\n,\n12345678901234567891,?\n", "test")
    lines = run_cli("predict", "m", "test").out.split()
    assert lines == ["ref,prediction", "007,lo", "'=1+1,hi", ",", "12345678901234567891,"]
    assert run_cli("predict", "m", write_file("a\n9\n", "bare")).out.split() == ["prediction", "hi"]


def test_every_format_and_frame_gives_the_same_model(run_cli):
    frame = make_loan_table()
    frame.loc[3, "income"] = frame.loc[5, "home"] = frame.loc[7, "opened"] = None
    frame.to_csv("t.csv", index=False)
    frame.to_csv("wide.csv", index=False, encoding="utf-16")
    frame.astype({"home": "category"}).set_index("customer_id").to_parquet("t.parquet")
    with pd.ExcelWriter("t.xlsx") as workbook:
        frame[:5].to_excel(workbook, sheet_name="notes")
        frame.to_excel(workbook, sheet_name="loans", index=False, startrow=2, startcol=1)
    run_cli("fit", "t.xlsx").assert_error("notes, loans", "--sheet")
    run_cli("fit", "wide.csv").assert_error("--encoding")
    run_cli("fit", "t.csv", "--encoding", "klingon").assert_error("klingon")

    scores, polars_frame = [], pl.read_csv("t.csv", try_parse_dates=True)
    for file in ("t.csv", "t.parquet", "t.xlsx --sheet loans", "wide.csv --encoding utf-16"):
        assert run_cli("fit", *file.split(), "--missing", "mean", "--model", "m").status == 0
        scores.append(parse_predictions(run_cli("predict", "m", *file.split(), "--scores")).score)
        scores.append(jaxsmo.load("m").decision_function(frame[frame.columns[::-1]]))
    for X, y in (frame, "status"), (polars_frame.drop("status"), polars_frame["status"]):
        model = jaxsmo.fit(X, y, scale="numeric", missing="mean")
        jaxsmo.save(model, "m")
        scores += [
            model.decision_function(X),
            parse_predictions(run_cli("predict", "m", "t.csv", "--scores")).score,
        ]
        assert run_cli("evaluate", "m", "t.xlsx", "--sheet", 2, "--json").json["accuracy"] > 0.85
    np.testing.assert_allclose(scores, [scores[0]] * len(scores), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("t.xlsx", "python_calamine", "[excel]"), ("t.parquet", "pyarrow", "[parquet]")],
)
def test_corrupt_file_and_missing_extra_are_reported(
    run_cli, write_file, monkeypatch, name, module, extra
):
    (make_loan_table().to_excel if extra == "[excel]" else make_loan_table().to_parquet)(name)
    run_cli("fit", write_file(Path(name).read_bytes()[:-40])).assert_error("cannot read")
    monkeypatch.setitem(sys.modules, module, None)
    run_cli("fit", name).assert_error(extra)


def test_large_and_quoted_ids_are_preserved(run_cli, write_file):
    ids = [1234567890123456789, 1234567890123456790, None, 5]
    write_file(
        write_parquet(pa.table({"id": ids, "x": [1, 2, 8, 9], "y": list("aabb")})), "t.parquet"
    )
    run_cli("fit", "t.parquet", "--model", "m")
    assert run_cli("predict", "m", "t.parquet").out.split()[1:4] == [
        f"{ids[0]},a",
        f"{ids[1]},a",
        ",b",
    ]
    assert run_cli("predict", "m", write_file("id,x\n'7',1\n7,9\n")).out.split()[1:] == [
        "'7',a",
        "7,b",
    ]


def test_resume_keeps_target_and_threshold_and_adds_category(run_cli, write_file):
    rows = [(k, "uv"[k % 2], int(k > 6)) for k in range(1, 13)]
    write_file("x,f,y\n" + "".join(f"{x},{f},{y}\n" for x, f, y in rows))
    run_cli(
        "tune",
        "data.txt",
        "-C",
        1,
        "--gamma",
        "scale",
        "--target",
        3,
        "--tune-threshold",
        "--model",
        "m",
    )
    threshold = jaxsmo.load("m").threshold
    jaxsmo.save(dataclasses.replace(jaxsmo.load("m"), threshold=threshold + 0.25), "m")
    write_file("x,y,f\n" + "".join(f"{x},{y},{f}\n" for x, f, y in [*rows, (13, "w", 1)]))
    report = run_cli("fit", "data.txt", "--resume", "m", "--model", "m", "--json").json
    assert (report["classes"], report["threshold"]) == ([0, 1], threshold + 0.25)
    assert jaxsmo.load("m").columns == ("x", "f=u", "f=v", "f=w")


@pytest.mark.parametrize("last", ["Total,5050,50500", "Total,,50500", ",5050,50500"])
def test_totals_row_is_excluded(run_cli, write_file, last):
    write_file("item,x,y\n" + "".join(f"a,{k},{10 * k}\n" for k in range(1, 101)) + last)
    report = run_cli("fit", "data.txt", "--svm", "svr", "--model", "m", "--json").json
    assert (
        report["r2"] > 0.99 and "line 102 holds the columns' totals" in report["data"]["notes"][0]
    )
    assert run_cli("predict", "m", "data.txt").out.splitlines()[101:] == ['""']


def test_repeated_option_or_target_is_rejected(run_cli, write_file):
    write_file("x,a,b\n1,10,11\n2,20,19\n3,30,32\n4,40,41\n")
    run_cli("fit", "data.txt", "--svm", "svr", "--target", "a", "--target", "2").assert_error(
        "twice"
    )
    run_cli("fit", "data.txt", "-C", 1, "-C", 2).assert_error("-C", "2 times")
