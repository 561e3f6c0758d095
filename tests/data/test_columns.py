"""Inference of column types and roles: ids, dates, units and totals."""

import pandas as pd
import pyarrow as pa
import pytest

from jaxsmo import InputError
from tests.support.tables import convert_frame, format_column, write_parquet, write_workbook


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        *((name, "1234", True) for name in ("id", "Customer ID", "PassengerId", "Unnamed: 0")),
        *((name, "1234", False) for name in ("paid", "humid", "idle")),
        ("shop_id", "1122", False),
        ("ID", ["0.5", "1.5", "2.5", "3.5"], False),
    ],
)
def test_id_column_is_inferred_from_name_and_uniqueness(read_training_file, name, values, is_id):
    content = f"{name},a,y\n" + "".join(f"{v},{k},{k % 2}\n" for k, v in enumerate(values))
    assert read_training_file(content).X.shape[1] == 2 - is_id
    assert (
        read_training_file(content, id=name).X.shape[1],
        read_training_file(content, id="none").X.shape[1],
    ) == (1, 2)


@pytest.mark.parametrize(
    "cells",
    [
        ("1970-01-02", "1970-02-13T12:00:00Z"),
        ("2.1.1970", "13.2.1970 12:00"),
        ("1/2/70", "2/13/70 12:00 PM"),
        ("2-Jan-1970", "February 13, 1970 12:00"),
    ],
)
def test_dates_become_days(read_training_file, cells):
    assert read_training_file('day,n,y\n"{}",1,a\n"{}",2,b\n'.format(*cells)).X[:][
        :, 0
    ].tolist() == [1, 43.5]


def test_ambiguous_date_order_requires_option(read_training_file, read_test_file):
    content = "day,n,y\n01/02/1970,1,a\n03/02/1970,2,b\n"
    with pytest.raises(InputError, match="line 2.*--dates"):
        read_training_file(content)
    trained = read_training_file(content, dates="dmy")
    assert trained.X[:, 0].tolist() == [31, 33]
    assert read_test_file(trained, "day,n\n02/01/1970,1\n1970-01-03,1\n").X[:][:, 0].tolist() == [
        1,
        2,
    ]
    with pytest.raises(InputError, match="'soon' is not a date"):
        read_test_file(trained, "day,n\nsoon,1\n")


def test_one_cell_does_not_override_the_stored_date_order(read_training_file, read_test_file):
    trained = read_training_file(format_column(["13/01/2024", "01/02/2024"]))
    with pytest.raises(InputError, match="line 4.*'11/13/2024'.*dmy"):
        read_test_file(trained, "v,n\n01/11/2024,1\n02/11/2024,1\n11/13/2024,1\n")


def test_coincidental_sum_is_not_a_totals_row(read_training_file):
    assert len(read_training_file("x,y\n1,10\n2,20\n3,30\n", "regression").y) == 3


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["08:15", "1:02:33"], [29700, 3753]),
        (["0 days 01:00:00", "2 days 00:00:30"], [3600, 172830]),
        (["12:30 AM", "1:00 pm"], [1800, 46800]),
        (["03/04/55", "03/14/75"], [-5417, 1898]),
        (["1970-01-17 00:00:00 UTC", "1970-01-02T06:00:00+06:00"], [16, 1]),
        (["Sat, 17 Jan 1970", "Friday, January 2nd, 1970"], [16, 1]),
        (["1970-02", "1970Q2", "Mar 1970"], [31, 90, 59]),
        (["1 kg", "2 kg", "2.5 kg"], [1, 2, 2.5]),
        (["12.5%", "-3%"], [0.125, -0.03]),
        (["$1,200.00", "-$5", "($3.50)"], [1200, -5, -3.5]),
        (["1.200,50 €", "3 €"], [1200.5, 3]),
        (["(1,200)", "300"], [-1200, 300]),
    ],
)
def test_formatted_column_is_parsed_as_number(read_training_file, cells, expected):
    assert read_training_file(format_column(cells)).X[:, 0].tolist() == pytest.approx(expected)


def test_typed_durations_and_periods_are_numbers():
    frame = pd.DataFrame(
        {"d": pd.to_timedelta([1, 2], "h"), "p": pd.period_range("1970-02", periods=2, freq="M")}
    )
    assert convert_frame(frame, [0, 1]).X.tolist() == [[3600, 31], [7200, 59]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_column(["$5", "€6", "$7"]), "line 3.*unit"),
        (format_column(["1 kg", "500 g", "3 kg"]), "line 3.*unit"),
        (format_column(["5%", "6", "7%"]), "line 3.*unit"),
        (format_column(["59:30", "1:02:33"]), "line 2.*minutes"),
        (format_column(["24/01/15", "24/01/31", "24/02/01", "25/01/02"]), "--dates dmy or ymd"),
        (format_column(["13/01/2024", "01/13/2024"]), "line 3.*--dates"),
        (format_column(["Ann", "Bo", "Cy", "Di", "Ed", "Flo"]), r"\(v\).*--categorical"),
        ("x,y\n1,NA\n2,EU\n3,APAC\n", "--categorical 2.*--na NA"),
        (
            'y\ttext\nham\t"hello there\nspam\twin\nham\tbye"\nspam\twin\nham\thi\n',
            "--no-quotes|--header",
        ),
        ("c,s,y\nred,big,p\nblue,big,q\nred,low,q\n" * 2, "--header"),
        ("10,20,30,y\n.1,.2,.3,a\n.2,.3,.4,b\n.1,.2,.5,a\n.2,.3,.6,b\n", "--header"),
        ("1 1:2,5\n1 1:3,25\n-1 1:-2,5\n-1 1:-3,25\n", "not commas"),
        (
            write_workbook([["p", "y"], [900, "a"], [950, "a"], ["1.200", "b"], [1300, "b"]]),
            "row 4.*--decimal",
        ),
        (write_parquet(pa.table({"v": [["p"], ["q"]], "y": ["a", "b"]})), r"\(v\).*not a vector"),
        (write_parquet(pa.table({"x": [1, 2], "y": [["a", "b"], []]})), r"\(y\).*lists"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_ambiguous_table_is_rejected(read_training_file, content, message):
    with pytest.raises(InputError, match=message):
        read_training_file(content, missing="mean")


def test_read_options_resolve_ambiguities(read_training_file):
    quoted = 'y\ttext\nham\t"hello\nspam\twin\nham\tbye"\nspam\twin\nham\thi\n'
    with pytest.raises(InputError, match="line 2.*--no-quotes"):
        read_training_file(quoted, header=True, target="y")
    assert [
        len(read_training_file(quoted, header=True, target="y", quotes=item).y)
        for item in (True, False)
    ] == [3, 5]
    assert read_training_file("c,y\nred,p\nblue,q\n" * 2, header=True).y.tolist() == list("pqpq")
    assert read_training_file("x,y\n1.5,p\n2,q\n" * 2).y.tolist() == list("pqpq")
    assert read_training_file(format_column(["70/01/15", "70/01/31"]), dates="ymd").X[
        :, 0
    ].tolist() == [14, 30]
    assert read_training_file(
        "x,y\n1,NA\n-9,EU\n3,AP\n", na=["NA", "-9"], missing="drop"
    ).y.tolist() == ["AP"]
    assert read_training_file("a,b\n1,2\nx,y\n1,p\n2,q\n9,9,9\n", rows=(3, 5)).y.tolist() == [
        "p",
        "q",
    ]
    sheet = write_workbook([["p", "y"], [900, "a"], ["1.200", "b"], [1.5, "b"]])
    assert read_training_file(sheet, decimal=",").X[:, 0].tolist() == [900, 1200, 1.5]


def test_distinct_values_are_not_merged_or_treated_as_missing(read_training_file):
    assert len(set(read_training_file('x,y\n1,1\n2,1\n3,"1,000"\n4,"1,000"\n5,10\n6,10\n').y)) == 3
    assert len(set(read_training_file("x,y\n1,10²\n2,10²\n3,102\n4,102\n5,7\n6,7\n").y)) == 3
    examples = convert_frame(
        pd.DataFrame({"e": ["Na", "K", "Na", "Ca", "N/A"], "y": list("aabbb")}), missing="drop"
    )
    assert examples.schema.columns[0].categories == ("Ca", "K", "Na") and len(examples.y) == 4
