import csv
import json

import pytest

from service.cli import main
from tests.documents import draw_form, encode_pages
from tests.service.routes.test_read import draw_number, read_file


@pytest.fixture
def directory(tmp_path):
    for name, text in {"amount": "-12.50", "blank": ""}.items():
        draw_number(text, (340, 120), (20, 5)).save(tmp_path / f"{name}.png")
    return tmp_path


def test_directory_is_read_and_a_missing_file_gets_an_error_row(directory, capsys):
    assert main(["read", str(directory), str(directory / "missing.png")]) == 1
    amount, blank, missing = capsys.readouterr().out.splitlines()
    assert amount.endswith("  -12.50")
    assert blank.endswith("  no number")
    assert "error: No such file" in missing


def test_negative_number_is_not_escaped_in_csv(directory, capsys):
    assert main(["read", str(directory / "amount.png"), "--csv"]) == 0
    header, row = capsys.readouterr().out.splitlines()
    assert header.endswith(",error,token,value,row_label,column_label")
    assert ',"-12.50",True,' in row
    assert row.endswith(',"-12.50","-12.50","",""')


def test_json_equals_the_server_response(digits_server, directory, capsys):
    assert main(["read", str(directory / "amount.png"), "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)
    expected = read_file(digits_server, (directory / "amount.png").read_bytes())
    assert (result["text"], result["box"]) == (expected["text"], expected["box"])
    expected_boxes = [digit["box"] for digit in expected["digits"]]
    assert [digit["box"] for digit in result["digits"]] == expected_boxes


def test_csv_has_a_row_for_each_number_and_escapes_formulas(tmp_path, capsys):
    pages = [draw_form({"Rent": "740", "=SUM(A:B)": "+15"}), draw_form({"Total": "19.90"})]
    (tmp_path / "claims.pdf").write_bytes(encode_pages(pages, "PDF"))
    draw_form({}).save(tmp_path / "empty.png")
    assert main(["read", str(tmp_path), "--all", "--csv"]) == 0
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    assert [(row["page"], row["caption"], row["text"]) for row in rows] == [
        ("1", "Rent", "740"),
        ("1", "'=SUM(A:B)", "'+15"),
        ("2", "Total", "19.90"),
        ("", "", ""),
    ]


@pytest.mark.parametrize(
    "option", [("--pattern", r"\d+%"), ("--region", "400,180,900,280"), ("--caption", "tax")]
)
def test_each_filter_option_selects_the_number(tmp_path, capsys, option):
    draw_form({"Rent": "740", "Tax": "20%"}).save(tmp_path / "form.png")
    assert main(["read", str(tmp_path), *option]) == 0
    assert capsys.readouterr().out.endswith("  20%\n")
