"""Text, compressed, NumPy and LIBSVM data files."""

import bz2
import gzip
import io
import lzma
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from jaxsmo import InputError, files
from jaxsmo.data.tables import cells

CLEAN = "height,weight,kind\n1.5,20,cat\n2.25,-3,dog\n0.5,1000,cat\n4,7.5,dog\n"
X, Y = [[1.5, 20], [2.25, -3], [0.5, 1000], [4, 7.5]], ["cat", "dog", "cat", "dog"]
ARFF = (
    "% about\n@RELATION r\n@attribute height REAL\n@attribute 'weight' numeric\n@attribute "
    "kind {cat, dog}\n@DATA\n"
)
BODY = CLEAN.partition("\n")[2]
FILE_VARIANTS = {
    "clean": CLEAN,
    "no header": BODY,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": " " + CLEAN.replace(",", "   ").replace("\n", "\n "),
    "spaces and a tab": BODY.replace(",c", "\tc").replace(",d", "\td").replace(",", " "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": BODY.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": BODY.replace(",", " ").replace(".", ","),
    "title": "Animals, as weighed on a day, in 2020, by us\n\n" + CLEAN,
    "padded title": "Animals,,\nExported,,\n,,\n" + CLEAN,
    "title without header": "Animals\n" + BODY,
    "title of two cells": "Animals,exported in May\n" + CLEAN,
    "comment header": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "some trailing separators": CLEAN.replace("dog", "dog,"),
    "quotes": "\n".join(
        ",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()
    ),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "pandas index": "".join(f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.split())),
    "pandas numbers": "0,1,2\n" + BODY,
    "R row names": "".join(
        f'"{row}",' * bool(row) + f"{line}\n" for row, line in enumerate(CLEAN.split())
    ),
    "padded labels": CLEAN.replace("20,cat", "20, cat\xa0"),
    "arff": ARFF + BODY.replace("dog", "'dog'"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_parse_identically(read_training_file, variant):
    data = read_training_file(FILE_VARIANTS[variant])
    assert data.X[:].tolist() == X and data.y.tolist() == Y


def test_npz_arrays_are_read(read_training_file):
    stream = io.BytesIO()
    np.savez(stream, X=X, y=Y)
    data = read_training_file(stream.getvalue())
    assert data.X[:].tolist() == X and data.y.tolist() == Y


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("1,'a, b'\n2,'c, d'\n", "line 2: .* double quotes"),
        ("a,b,y\n1.5,2,3,p\n2.5,4,5,q\n", "line 1: the header names 3 columns"),
        (CLEAN.replace("2.25", "2.2.5"), r"line 3, column 1 \(height\): '2.2.5' is not a number"),
        (CLEAN.replace("-3", "."), "line 3, column 2"),
        (BODY.replace("20", "2O"), "line 1, column 2: '2O'"),
        (CLEAN.replace("-3", "nan"), "line 3, column 2.*--missing drop"),
        (CLEAN.replace("-3", "inf"), "line 3, column 2.*--missing"),
        (CLEAN.replace("-3", ""), "line 3, column 2.*missing"),
        (CLEAN.replace("-3,dog", "-3,"), "line 3, column 3.*missing"),
        (CLEAN.replace("-3,", ""), "line 3: it has 2 columns"),
        (CLEAN.replace("-3,dog", '-3,"dog'), "line 3: a quote"),
        (CLEAN.replace("7.5,dog", '7.5,"dog'), "line 5: a quote"),
        (
            CLEAN.replace("7.5,dog", "7.5,Dog"),
            "'Dog' and 'dog' differ only|'dog' and 'Dog' differ only",
        ),
        (CLEAN.replace("7.5,dog", "7.5,dog."), "differ only by case or punctuation"),
        ('1,"1,234",a\n2,"5,678",b\n', "decimals or thousands"),
        ("2019,2020,kind\n" + BODY * 5, "--header or --no-header"),
        ("a,b,y\n" + "1,,0\n" * 3, r"column 2 \(b\): it has no values"),
        ("".join(f"{k},{'-' if k % 3 else k},{k % 2}\n" for k in range(30)), "line 2, column 2"),
        ("1,$5,a\n2,$6,b\n3,7,b\n", "'7' lacks the unit"),
        ("1,1\n2,-1\n3,l\n4,1\n5,-1\n", "line 3, column 2: 'l'"),
        ("".join(f"id{k}x,{k},{k % 2}\n" for k in range(50)), "--ignore 1"),
        (CLEAN.replace("cat", "café").encode("latin-1"), "line 2: not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot read"),
        ("1 1:2\n-1 1:x\n", "line 2, column 1: 'x' is not a number"),
        ("1 1:2\n-1 1:2 3:nan\n", "line 2, column 3"),
        ("1 1:2\n-1 3:1 2:1\n", "line 2: feature index 2 is out of order"),
        ("1 1:2\n-1 1:2 7\n", "line 2: '7' is not index:value"),
        ("1,2 1:2\n-1.5 1:2\n", "line 2.*whole numbers"),
        ("1 1:2\n2:1\n", "line 2: the label is missing"),
        ("1 1:2\n-1 99999999999:1\n", "line 2.*limit"),
        (ARFF + BODY.replace("2.25", "x"), "line 8, column 1"),
    ],
)
def test_error_reports_cause_and_location(read_training_file, content, message):
    with pytest.raises(InputError, match=message):
        read_training_file(content)


def test_columns_are_chosen_by_name_or_number(read_training_file):
    data = read_training_file(
        "ID,Kind,size,w\n7,a,1.5,2\n8,b,2.5,3\n", target="kind", ignore=["1"], weight="W"
    )
    assert (data.X[:].tolist(), data.y.tolist(), data.weights.tolist()) == (
        [[1.5], [2.5]],
        ["a", "b"],
        [2, 3],
    )
    with pytest.raises(InputError, match="no column 'age'.*height, weight"):
        read_training_file(CLEAN, target="age")


def test_text_columns_and_missing_values(read_training_file):
    content = "size,colour,y\n1,red,0\n,blue,1\n5,?,0\n3,red,1\n9,red,\n"
    assert read_training_file(content, missing="drop").X[:].tolist() == [[1, 0, 1], [3, 0, 1]]
    np.testing.assert_allclose(
        read_training_file(content, missing="mean").X,
        [[1, 0, 1], [3, 1, 0], [5, 1 / 3, 2 / 3], [3, 0, 1]],
    )


def test_separators_inside_cells(read_training_file):
    assert read_training_file("a,tags,y\n0,a|b,p\n1,c|d,q\n2,a|b,q\n").y.tolist() == ["p", "q", "q"]
    assert read_training_file('a, b, y\n1, "2", "x, 1"\n3, "4", "x, 2"\n').y.tolist() == [
        "x, 1",
        "x, 2",
    ]
    assert read_training_file("1:2:a\n3:4:b\n", separator=":").X[:].tolist() == [[1, 2], [3, 4]]


def test_one_class_uses_every_column_unless_one_may_be_a_label(read_training_file):
    logins = "amount,failed_logins\n12.5,0\n80,1\n33,0\n41,2\n"
    assert read_training_file(logins, "novelty").X.shape == (4, 2)
    assert read_training_file(logins, "novelty", target="failed_logins").X.shape == (4, 1)
    assert read_training_file("7,2.5\n2,3.5\n3,1\n4,1\n", "novelty").X.shape == (4, 2)
    for content in (CLEAN, logins.replace("failed_logins", "Class"), "1.5,1\n2.5,-1\n3,1\n"):
        with pytest.raises(InputError, match="--target . to set it aside, or --target none"):
            read_training_file(content, "novelty")


def test_arrays_without_y_have_no_label(read_training_file):
    stream = io.BytesIO()
    np.savez(stream, X=[[1, 0], [2, 1]])
    assert read_training_file(stream.getvalue(), "novelty").X.shape == (2, 2)
    with pytest.raises(InputError, match="needs a label"):
        read_training_file(stream.getvalue())


def test_ambiguous_column_count_is_rejected(read_training_file, read_test_file):
    with pytest.raises(InputError, match="3 columns"):
        read_test_file(read_training_file("7,1,2,0\n8,3,4,1\n", ignore=["1"]), "1,2,0\n")


def test_invalid_number_in_late_row_is_reported(read_training_file):
    with pytest.raises(InputError, match="line 5001, column 2"):
        read_training_file("1,2,0\n3,4,1\n" * 2500 + "1,2x,0\n")


def test_test_file_columns_are_matched_by_name(read_test_file):
    data = read_test_file(CLEAN, "KIND;note;Weight ;Height\nCat;x;2;1\n")
    assert (data.X[:].tolist(), data.y.tolist()) == ([[1, 2]], ["cat"])
    assert read_test_file(CLEAN, "weight,height\n2,1\n").y is None
    assert read_test_file(CLEAN, "1,2\n").X[:].tolist() == [[1, 2]]
    with pytest.raises(InputError, match="lacks the column 'weight'"):
        read_test_file(CLEAN, "height,kind\n1,cat\n")


def test_test_file_uses_training_encoding(read_test_file):
    data = read_test_file(
        "size,colour,y\n1,red,0\n3,blue,1\n", "size,colour\n,RED\n4,green\n", missing="mean"
    )
    assert data.X[:].tolist() == [[2, 0, 1], [4, 0, 0]] and "'green'" in data.notes[0]


def test_libsvm_comments_qid_and_whitespace(read_training_file):
    data = read_training_file("# about\n+1 qid:3 1: 0.5\t3:-2 # note\r\n\n-1\n2.0 2:1e3\n")
    assert data.X.toarray().tolist() == [
        [0.5, 0, -2],
        [0, 0, 0],
        [0, 1000, 0],
    ] and data.y.tolist() == [1, -1, 2]


def test_index_base_comes_from_training_file(read_test_file):
    assert read_test_file("1 0:1 1:2\n-1 0:3\n", "1 1:5\n").X.toarray().tolist() == [[0, 5]]
    with pytest.raises(InputError, match="numbered from 1"):
        read_test_file("1 1:1 2:2\n-1 1:3\n", "1 0:5\n")


@pytest.mark.parametrize("seed", range(10))
def test_written_files_round_trip(read_training_file, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(3, 400), rng.integers(1, 9)
    X = rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape[1])
    y = rng.integers(-2, 3, shape[0])
    table, sparse = io.BytesIO(), io.BytesIO()
    np.savetxt(table, np.column_stack([X, y]), "%.17g", rng.choice(list(",;\t ")))
    dump_svmlight_file(scipy.sparse.csr_array(X), y, sparse, zero_based=bool(seed % 2))
    assert (read_training_file(table.getvalue()).X == X).all() and (
        read_training_file(table.getvalue()).y == y
    ).all()
    np.testing.assert_allclose(read_training_file(sparse.getvalue()).X.toarray(), X, rtol=1e-14)


@pytest.mark.parametrize(
    "clean",
    [CLEAN, ARFF + BODY, "1 1:2 3:4.5\n-1 2:1 # c\n1 qid:1 4:1\n", FILE_VARIANTS["decimal commas"]],
    ids=["csv", "arff", "libsvm", "commas"],
)
def test_corrupt_text_gives_finite_data_or_input_error(read_training_file, clean):
    rng, pieces, outcomes = (
        np.random.default_rng(0),
        [*",;:\t \n\"'#@{-e.9\0é", "", "nan", "1e999"],
        set(),
    )
    for _ in range(500):
        text = list(clean)
        for index in rng.integers(0, len(text), rng.integers(1, 6)):
            text[index] = pieces[rng.integers(len(pieces))]
        try:
            data = read_training_file(
                "".join(text[: rng.choice([len(text), rng.integers(len(text))])]),
                missing=rng.choice(["error", "mean", "drop"]),
            )
            assert np.isfinite(scipy.sparse.csr_array(data.X).data).all() and data.X.shape[
                0
            ] == len(data.y)
            outcomes.add("read")
        except InputError:
            outcomes.add("rejected")
    assert outcomes == {"read", "rejected"}


def test_oversized_file_is_rejected(read_training_file, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    for content in (BODY * 100, gzip.compress(BODY.encode() * 100)):
        with pytest.raises(InputError, match="limit"):
            read_training_file(content)


def test_decompression_memory_is_bounded(read_training_file, monkeypatch):
    compressed = gzip.compress(bytes(2**20)) * 65
    tracemalloc.start()
    try:
        assert (
            read_training_file(CLEAN).X[:].tolist()
            == read_training_file(gzip.compress(CLEAN.encode())).X[:].tolist()
            == X
        )
        monkeypatch.setattr(files, "MAX_BYTES", 2**26)
        with pytest.raises(InputError, match="limit"):
            read_training_file(compressed)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_matching_names_is_linear_in_the_columns(read_training_file, read_test_file, monkeypatch):
    names = [f"gene {k}" for k in range(500)]
    trained = read_training_file(",".join(names) + ",y\n" + "5," * 500 + "a\n" + "7," * 500 + "b\n")
    compared, normalise_name = [], cells.normalise_name
    monkeypatch.setattr(
        cells, "normalise_name", lambda name: compared.append(name) or normalise_name(name)
    )
    content = ",".join(names[::-1]).upper() + "\n" + ",".join(map(str, range(500)))
    assert read_test_file(trained, content).X[:].tolist() == [[*range(499, -1, -1)]]
    assert len(compared) < 20 * len(names)
