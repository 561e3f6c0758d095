"""Tables as spreadsheets and exports save them give the clean file's result, or a clear error."""

import io
import warnings
import zipfile

import numpy as np
import openpyxl
import pytest

from jaxsmo import InputError

HEADER = "income,ratio,home,status\n"
ROWS = "1200.5,-0.25,owner,a\n900,0.5,tenant,b\n-310,0.75,owner,a\n40,-1.5,tenant,b\n"
CLEAN = HEADER + ROWS
FEATURES = [[1200.5, -0.25, 1, 0], [900, 0.5, 0, 1], [-310, 0.75, 1, 0], [40, -1.5, 0, 1]]
VARIANTS = {
    "column groups with gaps": ",Money,,Other\n" + CLEAN,
    "repeated column groups": "Money,Money,Other,Other\n" + CLEAN,
    "title and column groups": "Loans of 2024\nMoney,,Other,\n" + CLEAN,
    "units": HEADER + "EUR,%,,\n" + ROWS,
    "bracketed units": HEADER + "[EUR],[-],[text],-\n" + ROWS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "trailing minus": CLEAN.replace("-0.25", "0.25-").replace("-310", "310-"),
    "full-width characters": CLEAN.replace("1200.5", "１２００．５").replace("-310", "－３１０"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_features_in_training_and_prediction(
    read_training_file, read_test_file, name
):
    for examples in read_training_file(VARIANTS[name]), read_test_file(CLEAN, VARIANTS[name]):
        assert np.asarray(examples.X).tolist() == FEATURES
        assert examples.y.tolist() == list("abab")


def test_a_units_row_is_reported(read_training_file):
    (note,) = read_training_file(VARIANTS["units"]).notes
    assert "line 2 holds units" in note


def test_a_first_row_of_placeholders_is_not_a_units_row(read_training_file):
    for text in HEADER + "-,-,owner,a\n" + ROWS, HEADER + "-,-,,\n" + ROWS.replace("900", "-"):
        with pytest.raises(InputError, match="line 2.*'-' is not a number"):
            read_training_file(text)


def test_a_grade_is_not_a_negative_number(read_training_file):
    with pytest.raises(InputError, match="'2-' is not a number"):
        read_training_file("grade,y\n1,a\n2-,b\n3,a\n2,b\n")


def test_nul_padding_is_not_part_of_a_cell(read_training_file):
    padded = CLEAN.replace("owner", "owner\0\0", 1).replace("900", "900\0")
    with pytest.raises(InputError, match="NUL bytes"):
        read_training_file(padded)
    assert np.asarray(read_training_file(padded, encoding="utf-8").X).tolist() == FEATURES


@pytest.mark.parametrize("cell", ["900", "tenant"])
def test_a_spreadsheet_error_is_a_missing_value(read_training_file, cell):
    examples = read_training_file(CLEAN.replace(cell, "#DIV/0!", 1), missing="drop")
    assert examples.X.tolist() == [FEATURES[0], *FEATURES[2:]]


def test_a_serial_number_in_a_date_column_is_diagnosed(read_test_file):
    with pytest.raises(InputError, match="'45370'.*serial number"):
        read_test_file("day,x,y\n2024-03-19,1,a\n2024-08-21,2,b\n", "day,x,y\n45370,1,a\n")


def build_xlsx(rows):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(stream)
    return stream.getvalue()


def build_ods(rows):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row>{''.join(map(cell.format, r))}</table:table-row>" for r in rows
    )
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{body}</table:table>')
    return stream.getvalue()


@pytest.mark.parametrize("build_workbook", [build_xlsx, build_ods])
def test_a_workbook_is_read_without_a_warning(read_training_file, build_workbook):
    content = build_workbook([line.split(",") for line in CLEAN.splitlines()])
    with warnings.catch_warnings(action="error"):
        assert read_training_file(content).X.tolist() == FEATURES
