import pytest

from model.data.files import scan_directory
from model.errors import ClipserveError
from service.cli.spreadsheet.join import join_table


@pytest.fixture
def read(tmp_path):
    for name in ("a.jpg", "x/b.jpg", "x/c.jpg", "y/c.jpg", "cafe\u0301.jpg"):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / name).touch()

    def read(text):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return join_table(tmp_path / "table.csv", scan_directory(tmp_path / "photos"))

    return read


@pytest.mark.parametrize(
    ("heading", "cells", "values"),
    [
        ("price", ("19.99", "5"), (19.99, 5)),
        ("price", ("19,99", "1.234,5"), (19.99, 1234.5)),
        ("price", ("1,234.50", "-3"), (1234.5, -3)),
        ("price", ("1\u00a0234", "N/A"), (1234, None)),
        ("price", ("1.234", "0.5"), (1.234, 0.5)),
        ("price", ("$4.50", "($2)"), (4.5, -2)),
        ("price", ("$4", "€4"), ("$4", "€4")),
        ("price", ("7E+00", "4.525E+01"), (7.0, 45.25)),
        ("size", ("38", "XL"), ("38", "XL")),
        ("zip", ("01067", "80331"), ("01067", "80331")),
        ("code", ("1234567890123456", "12E4"), ("1234567890123456", "12E4")),
        ("sku:text", ("12", ""), ("12", None)),
        ("label", ("7", "8"), ("7", "8")),
        ("sold", ("TRUE", "false"), (True, False)),
        ("country", ("NA", "DE"), ("NA", "DE")),
        ("tags", ("red| old", "new"), (["red", "old"], ["new"])),
        ("tags", ('"red\r\n• old\n"', "['new', 'big']"), (["red", "old"], ["new", "big"])),
        ("views:list", ('"a.jpg\nb.jpg"', "[]"), (["a.jpg", "b.jpg"], None)),
        ("price", ("1.299,50 EUR", "5 EUR"), (1299.5, 5)),
        ("price", ("1.299 €", "19,99 €"), (1299, 19.99)),
        ("ean", ("4.006381333931E+12", "5"), (4006381333931.0, 5)),
        ("mass:number", ("5.97E+24", ""), (5.97e24, None)),
        ("day", ("3/15/2024", "1/2/24"), ("2024-03-15", "2024-01-02")),
        ("day", ("15/3/2024", "1/2/99"), ("2024-03-15", "1999-02-01")),
        ("day:dmy", ("3/4/2024", "2024/1/2"), ("2024-04-03", "2024-01-02")),
        ("day:mdy", ("3/4/2024", "n/a"), ("2024-03-04", None)),
        ("day", ("01.02.2024", "15-Mar-24"), ("2024-02-01", "2024-03-15")),
        ("day", ("Sept 3, 2024", "5/5/2024"), ("2024-09-03", "2024-05-05")),
        ("day", ("3/15/2024 12:05 AM", "2024-03"), ("2024-03-15T00:05:00", "2024-03")),
        ("day", ("2024-03-15 10:00+01:00", "2024"), ("2024-03-15 10:00+01:00", "2024")),
        ("day:text", ("3/15/2024", "1/2/24"), ("3/15/2024", "1/2/24")),
        ("sizes", ("10-12-14", "12-14-16"), ("10-12-14", "12-14-16")),
        ("version", ("1.2.10", "TBD"), ("1.2.10", "TBD")),
        ("sizes:list", ("S, M", ""), (["S", "M"], None)),
    ],
)
def test_column_type_is_inferred(read, heading, cells, values):
    rows = read(f"file;{heading}\na.jpg;{cells[0]}\nx/b.jpg;{cells[1]}\n").rows
    key = heading.partition(":")[0]
    assert repr((rows["a.jpg"][key], rows["x/b.jpg"][key])) == repr(values)


@pytest.mark.parametrize(
    "form", ["x/b.jpg", "./x/b.jpg", r"x\b.jpg", "photos/x/b.jpg", r"C:\me\photos\x\b.jpg", "b.jpg"]
)
def test_path_forms(read, form):
    assert read(f"Images,\n\nFile name,n\n{form},1\n").rows == {"x/b.jpg": {"n": 1}}


def test_absolute_and_nfc_paths(read, tmp_path):
    rows = read(f"path,n\n{tmp_path}/photos/caf\u00e9.jpg,1.500\n").rows
    assert rows == {"cafe\u0301.jpg": {"n": 1.5}}


def format_table(heading, cells):
    """The first cell is a.jpg's, and the last x/b.jpg's."""
    names = ["a.jpg", *(f"gone/{number}.jpg" for number in range(len(cells) - 2)), "x/b.jpg"]
    rows = [f'{name},"{cell}"' for name, cell in zip(names, cells, strict=True)]
    return "\n".join([f"path,{heading}", *rows])


@pytest.mark.parametrize(
    ("heading", "cells", "value"),
    [
        ("price", ["19.99", "#DIV/0!"], 19.99),
        ("price", ["19.99", "#N/A"], 19.99),
        ("price", ["19.99", "TBD", "tbd"], 19.99),
        ("price", ["$5"] * 9 + ["on request"], 5),
        ("price:number", ["5", "ask", "about 7"], 5),
        ("label", ["cup", "#REF!"], "cup"),
        ("tags", ["red", "#WERT!"], ["red"]),
        ("sold", ["TRUE", "?"], True),
        ("day", ["3/15/2024", "########"], "2024-03-15"),
    ],
)
def test_unusable_cell_leaves_its_field_unchanged(read, heading, cells, value):
    joined, key = read(format_table(heading, cells)), heading.partition(":")[0]
    assert joined.rows == {"a.jpg": {key: value}, "x/b.jpg": {}}
    assert joined.unusable_cells[-1] == f"line {len(cells) + 1}, {key}: {cells[-1]}"


@pytest.mark.parametrize("cells", [["80331", "10115", "01067"], ["1984", "Emma", "Dune"]])
def test_codes_and_titles_that_look_like_numbers_stay_text(read, cells):
    assert read(format_table("n", cells)).rows == {
        "a.jpg": {"n": cells[0]},
        "x/b.jpg": {"n": cells[-1]},
    }


@pytest.mark.parametrize(
    ("heading", "cells", "message"),
    [
        ("size", ["38", "40", "XL"], "Line 4 .* 'XL' is unlike the 2 cells .* 'size:text'"),
        ("sku", ["1"] * 99 + ["A7"], "'A7' is unlike"),
        ("price", ["$4", "$5", "€4"], "'€4' is unlike"),
        ("price", ["4.5", "5.5", "6,5"], "'6,5' is unlike"),
        ("price", ["45 €", "1.299 €"], "Line 3 .* decimals or thousands"),
        ("ean", ["4006381333931", "4.00638E+12"], "Line 3 .* has rounded"),
        ("ean:text", ["4,00638E+12", ""], "has rounded"),
        ("day", ["1/1/2024", "3/4/2024"], "Line 3 .* 'day:mdy' or 'day:dmy'"),
        ("day", ["3/15/2024", "3/16/2024", "17/3/2024"], "'17/3/2024' is unlike"),
        ("day", ["3/15/2024", "17/3/2024"], "Line 3 .* is unlike"),
        ("taken", ["2024-02-99", ""], "'2024-02-99' is not a valid date"),
        ("day", ["2024-02-28", "2023-02-29"], "Line 3 .* not a valid date"),
        ("taken", ["45366", "45367"], "count of days"),
        ("Release date", ["45366.5", ""], "count of days"),
    ],
)
def test_ambiguous_column_is_rejected(read, heading, cells, message):
    with pytest.raises(ClipserveError, match=message):
        read(format_table(heading, cells))


def test_report_names_types_and_skipped_cells(read, capsys):
    read("path,price\n,EUR\na.jpg,1\nc.jpg,2\nx/b.jpg,TBD\n").print_report()
    assert capsys.readouterr().err.splitlines() == [
        "Metadata for 2 images: price (number)",
        "Skipped names that match no image in the directory: 2",
        "  line 2: ",
        "  line 4: c.jpg",
        "Skipped cells with no usable value, which change nothing: 1",
        "  line 5, price: TBD",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path;n\na.jpg;1.234\n", "Line 2 .* decimals or thousands"),
        ('path,n\na.jpg,"1,234"\n', "Line 2 .* decimals or thousands"),
        ("path,n\na.jpg,1\n./a.jpg,2\n", "Lines 2 and 3"),
        ("path,n,n\na.jpg,1,2\n", "'n' twice"),
        ("path,root\na.jpg,1\n", "fills itself"),
        ("path,n\nother.jpg,1\n", "No row .* such as a.jpg"),
        ("path,n\n", "No row"),
        ("sku,n\n1,1\n", "No row .* names an image"),
        ("sku\n1\n", "at least two columns"),
        ("p,q\na,b\nb,a\n", "'p' and 'q' .* both match"),
    ],
)
def test_invalid_table_is_rejected(read, text, message):
    with pytest.raises(ClipserveError, match=message):
        read(text)


@pytest.fixture
def join_products(tmp_path):
    names = ["AP-1003.jpg", "AP-1003_2.jpg", "back/ap-1003 (3).png", "AP-1003-B.jpg", "4711.jpg"]
    for name in [*names, "Smith, John.jpg", "cats/1.jpg", "dogs/1.jpg"]:
        (tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop" / name).touch()

    def join_products(text):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return join_table(tmp_path / "table.csv", scan_directory(tmp_path / "shop")).rows

    return join_products


def test_column_of_file_stems_is_the_key_and_a_text_field(join_products):
    rows = join_products("qty,sku,price\n1,AP-1003,2.50\n2,4711,1\n3,MI-1020,4\n,Total,n.a.\n")
    apple = {"qty": 1, "sku": "AP-1003", "price": 2.5}
    assert rows == {
        **dict.fromkeys(["AP-1003.jpg", "AP-1003_2.jpg", "back/ap-1003 (3).png"], apple),
        "4711.jpg": {"qty": 2, "sku": "4711", "price": 1},
    }


@pytest.mark.parametrize("preamble", ["Details,,Values\n", "Price list,,\nSeason:,spring,\n"])
def test_lines_above_the_header_of_a_keyed_table_are_skipped(join_products, preamble):
    rows = join_products(f"{preamble}sku,title,price\n4711,Soap,2\n")
    assert rows == {"4711.jpg": {"sku": "4711", "title": "Soap", "price": 2}}


def test_exact_stem_takes_precedence_over_a_numbered_view(join_products):
    rows = join_products("sku,price\nAP-1003,1\nAP-1003_2,2\n")
    assert (rows["AP-1003.jpg"]["price"], rows["AP-1003_2.jpg"]["price"]) == (1, 2)


@pytest.mark.parametrize("heading", ["image", "Image Src"])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("AP-1003.jpg|4711.jpg", {"AP-1003.jpg", "4711.jpg"}),
        ("AP-1003.jpg, missing.jpg; 4711.jpg", {"AP-1003.jpg", "4711.jpg"}),
        ("cats/1.jpg\n4711", {"cats/1.jpg", "4711.jpg"}),
        ("Smith, John.jpg", {"Smith, John.jpg"}),
        ("https://shop.invalid/a/Smith%2C%20John.jpg?v=1#x", {"Smith, John.jpg"}),
        (
            "https://shop.invalid/w_9,h_9/4711.jpg, https://shop.invalid/AP-1003.jpg",
            {"AP-1003.jpg", "4711.jpg"},
        ),
        ("1|4711", {"4711.jpg"}),
    ],
)
def test_cell_with_several_images_or_urls(join_products, heading, cell, expected):
    rows = join_products(f'{heading},price\n"{cell}",5.5\n')
    assert {path: row["price"] for path, row in rows.items()} == dict.fromkeys(expected, 5.5)
