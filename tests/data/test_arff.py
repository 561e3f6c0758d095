"""ARFF, as Weka specifies it."""

import pytest

from jaxsmo import InputError

HEADER = "@relation r\n@attribute a numeric\n@attribute b integer\n@attribute y {x, z}\n@data\n"


@pytest.mark.parametrize(
    "rows",
    [
        "1,2,x % note\n% a line\n0,4,z%, 'tis\n",
        "1\t2\tx\n0 4 z\n",
        "1 , '2', \"x\"\n0,\"4\",'z'\n",
        "{0 1, 1 2}\n{1 4,2 'z'}\n",
        "1,2,x\n{1 4, 2 z}\n",
    ],
    ids=["comments", "white space", "mixed quotes", "sparse", "both"],
)
def test_row_syntaxes_are_equivalent(read_training_file, rows):
    data = read_training_file(HEADER + rows)
    assert (data.X[:].tolist(), data.y.tolist(), data.weights) == (
        [[1, 2], [0, 4]],
        ["x", "z"],
        None,
    )


def test_row_weights(read_training_file):
    data = read_training_file(HEADER + "1,2,x,{5}\n{1 4, 2 z}, {0.5}\n{}\n")
    assert data.weights.tolist() == [5, 0.5, 1] and data.X[:].tolist() == [[1, 2], [0, 4], [0, 0]]


def test_escapes_and_declared_values(read_training_file):
    data = read_training_file(
        "@RELATION 'a b'\n@attribute 'owner\\'s age' numeric % years\n"
        "@attribute region{NA,'?',na}\n@attribute y {'it\\'s 5%', \"a,\\\"b\"}\n@DATA\n"
        "30,NA,\"it's 5%\"\n40,'?','a,\"b'\n50,na,'a,\"b'\n60,?,'a,\"b'\n",
        missing="drop",
    )
    assert data.schema.get_feature_names(4) == ["owner's age", "region=?", "region=NA", "region=na"]
    assert data.X[:].tolist() == [[30, 0, 1, 0], [40, 1, 0, 0], [50, 0, 0, 1]]
    assert data.y.tolist() == ["it's 5%", 'a,"b', 'a,"b']


def test_dates_are_days_since_1970(read_training_file):
    data = read_training_file(
        '@relation r\n@attribute a date\n@attribute b DATE "dd/MM/yyyy HH:mm"\n'
        "@attribute y string\n@data\n1970-01-02T12:00:00,'03/02/1970 06:00',x\n"
    )
    assert data.X[:].tolist() == [[1.5, 33.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,2,x\n3,4,w\n", r"line 7, column 3 \(y\): 'w' is not among"),
        (HEADER + "1,2\n", "line 6: it has 2 values"),
        (HEADER + "1,2,'x\n", "line 6: a quote"),
        (HEADER + "{3 1}\n", "line 6.*from 0 to 2"),
        (HEADER + "{0 1, 1}\n", "line 6: expected a sparse row"),
        (HEADER + "1,2,x,{-1}\n", "line 6: the weight"),
        (HEADER + "1,?,x\n1,2,z\n", "line 6, column 2.*--missing"),
        (HEADER.replace("integer", "relational"), "line 3: the type of 'b'"),
        (HEADER.replace("integer", "date") + "1,May,x\n", "line 6, column 2"),
    ],
)
def test_error_reports_cause_and_location(read_training_file, content, message):
    with pytest.raises(InputError, match=message):
        read_training_file(content)
