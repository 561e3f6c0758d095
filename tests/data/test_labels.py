"""Normalisation of labels and categories."""

import pytest

from jaxsmo import InputError


def test_equivalent_labels_are_merged(read_training_file):
    assert read_training_file("0,1\n1,1.0\n2,+1\n3,-1\n").y.tolist() == [1, 1, 1, -1]
    assert len(set(read_training_file("0,caf\u00e9\n1,cafe\u0301\n2,a b\n3,a  b\n").y)) == 2
    assert len(set(read_training_file("0,A+\n1,A-\n2,A\n3,<5\n4,>5\n").y)) == 5
    assert read_training_file("0,a\n1,a\n2,A\n3,b\n", similar="merge").y.tolist() == list("aaab")
    assert read_training_file("0,a\n1,a\n2,A\n3,b\n", similar="keep").y.tolist() == list("aaAb")


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "010"],
        ["250.10", "401.9"],
        ["9007199254740992", "9007199254740993"],
        ["1E5", "2E3"],
        ["1.0", "1.10"],
    ],
)
def test_label_spelling_is_preserved(read_training_file, read_test_file, labels):
    for content, target in [
        ("x,y\n5,{0}\n7,{1}\n6,{0}\n", None),
        ("y,x\n{0},5\n{1},7\n{0},6\n", "y"),
    ]:
        data = read_training_file(content.format(*labels), target=target)
        assert data.y.tolist() == [*labels, labels[0]]
        assert read_test_file(data, content.format(*labels)).y.tolist() == data.y.tolist()


@pytest.mark.parametrize(("first", "second"), [("250.1", "250.10"), ("7", "007")])
def test_numerically_equal_labels_require_similar_option(read_training_file, first, second):
    content = f"x,y\n5,{first}\n7,{second}\n6,{first}\n"
    with pytest.raises(InputError, match="line 3, column 2.*--similar"):
        read_training_file(content)
    assert read_training_file(content, similar="keep").y.tolist() == [first, second, first]
    assert read_training_file(content, similar="merge").y.tolist() == [first] * 3


def test_zero_padded_decimals_stay_numeric(read_training_file):
    assert read_training_file("".join(f"{k},{k / 10:.2f}\n" for k in range(5, 60))).y.dtype == float


@pytest.mark.parametrize(("known", "new"), [("A", "A*"), ("No", "No?"), ("A1", "A-1"), ("7", "07")])
def test_unseen_category_is_not_merged_by_default(read_training_file, read_test_file, known, new):
    content = f"grade,x,y\n{known},1,0\nZ,2,1\n"
    data = read_test_file(read_training_file(content, categorical=["grade"]), f"grade,x\n{new},1\n")
    assert data.X[:].tolist() == [[0, 0, 1]] and repr(new) in data.notes[0]
    merged = read_training_file(content, categorical=["grade"], similar="merge")
    assert read_test_file(merged, f"grade,x\n{new},1\n").X[:].tolist() == [[1, 0, 1]]


def test_declared_category_may_be_na(read_training_file):
    assert read_training_file("x,y\n1,NA\n2,EU\n", categorical=["y"]).y.tolist() == ["NA", "EU"]
