import pytest

from model.data.table import read_sheet, read_table
from model.errors import ClipserveError

EQUIVALENT_TABLES = {
    "clean": 'image,caption\nimages/a.jpg,"a dog, wet"\nimages/a.jpg,café\nimages/b.jpg,a cat\n',
    "excel": "\ufeffsep=;\r\n Image ; CAPTION;\r\nimages\\a.jpg;a dog, wet;\r\n;;\r\n\r\n"
    ".\\images\\a.jpg;café;\r\nimages\\b.jpg; a cat ;\r\n",
    "open_clip": "title\tfilepath\na dog, wet\tROOT/images/a.jpg\ncafé\tROOT/images/a.jpg\n"
    "a cat\tROOT/images/b.jpg",
    "hugging face": 'id,file_name,label,text\n1,images/a.jpg,x,"a dog,\nwet"\n'
    "2,images/b.jpg,y,a cat\n3,images/a.jpg,x,café\n4,images/a.jpg,x,café",
    "windows drive": 'Image Path, Caption\rC:\\Users\\me\\set\\images\\a.jpg, "a dog, wet"\r'
    "C:\\Users\\me\\set\\images\\a.jpg, café\rC:\\Users\\me\\set\\images\\b.jpg, a cat",
    "wide": "My photos\n\nimage|caption_1|caption_2\na.jpg|a dog, wet|café\nb.jpg|a cat",
}


def write_and_read_table(directory, text):
    (directory / "images").mkdir()
    for name in "ab":
        (directory / "images" / f"{name}.jpg").touch()
    (directory / "table.csv").write_bytes(text.replace("ROOT", str(directory)).encode())
    return read_table(directory / "table.csv")


@pytest.mark.parametrize("form", EQUIVALENT_TABLES)
def test_every_way_of_saving_gives_the_same_table(form, tmp_path):
    table = write_and_read_table(tmp_path, EQUIVALENT_TABLES[form])
    assert table.texts == {
        str(tmp_path / "images/a.jpg"): ("a dog, wet", "café"),
        str(tmp_path / "images/b.jpg"): ("a cat",),
    }
    assert (table.has_classes, table.incomplete_lines) == (False, [])


def test_a_label_column_gives_classes_and_incomplete_rows_are_listed(tmp_path):
    table = write_and_read_table(
        tmp_path, "file_name,label\na.jpg,dog\n\nb.jpg,\n,cat\nb.jpg,#N/A\n"
    )
    assert list(table.texts.values()) == [("dog",)]
    assert (table.has_classes, table.incomplete_lines) == (True, [4, 5, 6])


def test_a_missing_file_is_not_resolved_to_another_file_of_that_name(tmp_path):
    rows = ["C:\\set\\images\\a.jpg,x", "C:\\set\\images\\b.jpg,y", "C:\\set\\gone\\a.jpg,z"]
    table = write_and_read_table(tmp_path, "\n".join(["image,caption", *rows]))
    assert table.texts[str(tmp_path / "gone/a.jpg")] == ("z",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header"),
        ("a.jpg,a dog\n", "needs a header.*'a.jpg,a dog'"),
        ("image,caption\n", "no row"),
        ("image,caption\na.jpg,a cat\nb.jpg,a dog, wet\n", "Line 3 .* 3 cells"),
        ('image,caption\na.jpg,"a cat\nb.jpg,a dog\n', "Line 2 .* opens a quote"),
        ('image,caption\na.jpg,"a cat\nb.jpg,a screen of 12"\n', "Line 2 .* opens a quote"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(text, cause, tmp_path):
    with pytest.raises(ClipserveError, match=cause):
        write_and_read_table(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(encoding, tmp_path):
    (tmp_path / "table.csv").write_text(EQUIVALENT_TABLES["clean"], encoding)
    with pytest.raises(ClipserveError, match="not UTF-8"):
        read_table(tmp_path / "table.csv")


def test_a_sheet_may_be_keyed_by_another_column(tmp_path):
    (tmp_path / "table.csv").write_text("\ufeffProducts\nsku;price\nA-1;5\n", "utf-8")
    arguments = tmp_path / "table.csv", lambda headings: len(headings) > 1, "two columns"
    sheet = read_sheet(*arguments, require_path_column=False)
    assert (sheet.headings, sheet.path_column) == (["sku", "price"], None)
    assert sheet.rows == [(3, ["A-1", "5"])]
    with pytest.raises(ClipserveError, match="names an image column"):
        read_sheet(*arguments)
