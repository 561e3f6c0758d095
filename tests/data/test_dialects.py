"""Detection of a table's separator, header and decimal mark."""

import collections

import numpy as np
import pandas as pd
import pytest

from jaxsmo import InputError
from jaxsmo.data.model_input import LabelUse

CATEGORY_PAIRS = [
    ["red", "blue"],
    ["36 months", "60 months"],
    ["Stage 1", "Stage 2"],
    ["a;b", "c;d"],
    ["x|y", "z|w"],
    ["Smith, J", "Jones, K"],
    ["it's", "the 'x' one"],
    ['5" pipe', 'say "hi" now'],
    ["two\nlines", "three\n\nlines"],
]
DIALECTS = [",.", ",,", ";.", ";,", "\t.", "\t,", "|.", " .", " ,"]


def make_random_frame(rng):
    rows = rng.integers(6, 40)

    def make_text_column():
        return rng.permutation(np.resize(CATEGORY_PAIRS[rng.integers(len(CATEGORY_PAIRS))], rows))

    column_factories = [
        make_text_column,
        lambda: rng.integers(-9, 50_000, rows),
        lambda: (rng.normal(size=rows) * 10.0 ** rng.integers(3)).round(rng.integers(1, 5)),
    ]
    columns = [column_factories[rng.integers(3)]() for _ in range(rng.integers(1, 5))]
    names = rng.permutation(["age", "loan term", "weight\n(kg)", "price, net", "kind"])
    return pd.DataFrame(dict(zip(names, [*columns, make_text_column()], strict=False)))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_pandas_csv_round_trips_or_error_names_the_option(read_training_file, dialect):
    rng, option_counts = np.random.default_rng(0), collections.Counter()
    separator, decimal = dialect
    for _ in range(100):
        frame, header = make_random_frame(rng), bool(rng.integers(2))
        content = frame.to_csv(sep=separator, decimal=decimal, header=header, index=False)
        correct_options = {
            "separator": separator,
            "decimal": decimal,
            "header": header,
            "quotes": True,
        }
        options, data = {}, None
        while data is None:
            try:
                data = read_training_file(content, **options)
            except InputError as error:
                suggested = [
                    name for name in correct_options.keys() - options if f"--{name}" in str(error)
                ]
                assert suggested, (content, error)
                options[suggested[0]] = correct_options[suggested[0]]
        option_counts.update([bool(options)])
        parts = [pd.get_dummies(frame[[name]]) for name in frame.columns[:-1]]
        assert data.X[:].tolist() == pd.concat(parts, axis=1).to_numpy(float).tolist(), content
        assert data.y.tolist() == frame.iloc[:, -1].tolist(), content
        assert data.schema.names == (list(frame.columns) if header else []), content
    # With a space separator, a comma, semicolon or pipe in every row is ambiguous.
    assert option_counts[True] < (65 if separator == " " else 15)


@pytest.mark.parametrize(
    ("content", "X", "y"),
    [
        (
            "amount,term,purpose,status\n34100,36 months,house,default\n25800,60 months,car,paid\n",
            [[34100, 1, 0, 0, 1], [25800, 0, 1, 1, 0]],
            ["default", "paid"],
        ),
        ("n,term\n34,36 months\n25,60 months\n", [[34], [25]], ["36 months", "60 months"]),
        (
            "a\tb\ts\n0.4\t1\tStage 1\n2.5\t3\tStage 2\n",
            [[0.4, 1], [2.5, 3]],
            ["Stage 1", "Stage 2"],
        ),
        ('age,"weight\n(kg)",y\n30,70,"a\n\nb"\n40,80,c\n', [[30, 70], [40, 80]], ["a\n\nb", "c"]),
        ("p;n;y\n950;1,5;lo\n1.200;3;hi\n", [[950, 1.5], [1200, 3]], ["lo", "hi"]),
        ("p;n;y\n950;1.5;lo\n1,200;3;hi\n", [[950, 1.5], [1200, 3]], ["lo", "hi"]),
        ("p;y\n1.200;lo\n1.200.000;hi\n", [[1200], [1200000]], ["lo", "hi"]),
        ("p;y\n1 200,5;lo\n3;hi\n", [[1200.5], [3]], ["lo", "hi"]),
        ('p,y\n"1,200.5",lo\n3,hi\n', [[1200.5], [3]], ["lo", "hi"]),
        ("p,y\n950,lo\n1.200,hi\n", [[950], [1.2]], ["lo", "hi"]),
        ("0,1,2\n0.5,1.5,2\n2.5,3.5,1\n", [[0.5, 1.5], [2.5, 3.5]], [2, 1]),
        ("a;b,1,p\nc;d,2,q\n", [[1, 0, 1], [0, 1, 2]], ["p", "q"]),
        ("6 mo,31,Stage 1\n9 mo,48,Stage 2\n", [[1, 0, 31], [0, 1, 48]], ["Stage 1", "Stage 2"]),
        ("a,p\nb,q\na,q\nb,p\n", [[1, 0], [0, 1], [1, 0], [0, 1]], list("pqqp")),
    ],
)
def test_unambiguous_table_needs_no_option(read_training_file, content, X, y):
    data = read_training_file(content)
    assert (data.X[:].tolist(), data.y.tolist()) == (X, y)


@pytest.mark.parametrize(
    ("content", "option", "value", "first_row"),
    [
        ("p;n;y\n1.200;3;hi\n950;1;lo\n", "decimal", ",", [1200, 3]),
        ("p;n;y\n1.200;3;hi\n950;1;lo\n", "decimal", ".", [1.2, 3]),
        ("p;n;y\n1,200;3;hi\n950;1;lo\n", "decimal", ".", [1200, 3]),
        ("p\tn\ty\n1,200\t3\thi\n950\t1\tlo\n", "decimal", ",", [1.2, 3]),
        ("0,1,2,3\n5,6,7,3\n8,9,9,1\n", "header", True, [5, 6, 7]),
        ("0,1,2,3\n5,6,7,3\n8,9,9,1\n", "header", False, [0, 1, 2]),
        ("green,maybe\nred,yes\nred,no\n", "header", False, [1, 0]),
        ("1O,cat\n2,cat\n3,dog\n", "header", True, [2]),
        ("a;b,p\nc;d,q\na;b,q\n", "separator", ",", [1, 0]),
    ],
)
def test_ambiguous_table_names_its_option(read_training_file, content, option, value, first_row):
    with pytest.raises(InputError, match=f"--{option}"):
        read_training_file(content)
    assert read_training_file(content, **{option: value}).X[0].tolist() == first_row


def test_thousands_separator_in_late_row_is_detected(read_training_file):
    with pytest.raises(InputError, match="line 1001, column 1.*--decimal"):
        read_training_file("950;0\n800;1\n" * 500 + "1.200;1\n")


def test_ambiguous_decimal_mark_comes_from_the_model(read_test_file):
    commas, points = "p;n;y\n9,5;1;lo\n7;3;hi\n", "p;n;y\n9.5;1;lo\n7;3;hi\n"
    assert read_test_file(commas, "p;n\n1.200;3\n").X[:].tolist() == [[1200, 3]]
    assert read_test_file(points, "p;n\n1.200;3\n").X[:].tolist() == [[1.2, 3]]
    assert read_test_file(commas, "p;n\n1.200;3.5\n").X[:].tolist() == [[1.2, 3.5]]
    assert read_test_file(commas, "p,n\n1.200,3\n").X[:].tolist() == [[1.2, 3]]
    assert read_test_file("p;y\n9,5;lo\n7;hi\n", "p\n1,5\n2,5\n").X[:].tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize("options", [{}, {"header": False}])
def test_first_row_with_missing_cells_is_not_a_title(read_test_file, options):
    trained = "colour,a,b,c,y\nred,1,2,3,p\nblue,3,4,5,q\n"
    data = read_test_file(
        trained, "red,,,\nblue,1,1,1\n", LabelUse.IGNORED, missing="mean", **options
    )
    assert data.X[:].tolist() == [[0, 1, 2, 3, 4], [1, 0, 1, 1, 1]]


@pytest.mark.parametrize("content", ['a\n1\n""\n9\n', "a\n1\n\n9\n\n", "1\n\n9\n"])
def test_empty_cell_of_a_single_column_is_a_row(read_test_file, content):
    data = read_test_file("a,y\n1,p\n9,q\n", content, LabelUse.IGNORED)
    assert data.kept.tolist() == [True, False, True]


def test_first_row_of_empty_cells_is_a_row(read_test_file):
    data = read_test_file("a,b,y\n1,2,p\n9,8,q\n", ",\n1,1\n9,9\n", LabelUse.IGNORED)
    assert data.kept.tolist() == [False, True, True]


def test_numeric_row_is_not_assumed_to_be_a_header(read_test_file):
    trained = "0,1,2\n0.5,1.5,p\n2.5,3.5,q\n"
    assert read_test_file(trained, "0,1\n0.5,1.5\n", header=True).X[:].tolist() == [[0.5, 1.5]]
    with pytest.raises(InputError, match="--header"):
        read_test_file(trained, "1,0\n0.5,1.5\n")
