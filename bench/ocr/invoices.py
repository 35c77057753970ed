"""Digital invoices and statements from Chromium, ReportLab and Matplotlib, in four locales."""

from html import escape
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from reportlab.pdfbase import pdfmetrics, ttfonts
from reportlab.platypus import SimpleDocTemplate, Spacer, Table

FONT_DIRECTORY = Path(matplotlib.get_data_path(), "fonts/ttf")
DESCRIPTIONS = (
    "Consulting", "Copy paper", "Toner", "Freight and handling", "Desk lamp", "Annual licence",
    "Repair of the heating", "Rent", "Payroll", "Travel costs", "Cleaning", "Insurance premium",
)  # fmt: skip


class Locale(NamedTuple):
    group_separators: str  # one is chosen for each document
    decimal_separator: str
    amount_formats: tuple[str, ...]
    negative_formats: tuple[str, ...]
    headers: tuple[str, ...]
    total: str


LOCALES = {
    "US": Locale(
        ",",
        ".",
        ("{}", "${}", "USD {}"),
        ("-{}", "({})"),
        ("Description", "Qty", "Unit price", "Debit", "Credit"),
        "Total due",
    ),
    "German": Locale(
        ".",
        ",",
        ("{}", "{} €", "{} EUR"),
        ("-{}", "\u2212{}"),
        ("Bezeichnung", "Menge", "Einzelpreis", "Soll", "Haben"),
        "Gesamtbetrag",
    ),
    "French": Locale(
        " \xa0\u202f",
        ",",
        ("{}", "{}\xa0€"),
        ("-{}",),
        ("Désignation", "Qté", "Prix unitaire", "Débit", "Crédit"),
        "Net à payer",
    ),
    "Swiss": Locale(
        "'\u2019",
        ".",
        ("{}", "CHF {}", "Fr. {}"),
        ("-{}",),
        ("Leistung", "Anzahl", "Preis", "Belastung", "Gutschrift"),
        "Total",
    ),
}


class Invoice(NamedTuple):
    rows: list[list[str]]  # the header, the items, and the total
    expected: list[tuple[str, str, str]]  # each number's value, row label and column label
    font_size: int
    is_monospace: bool
    is_ruled: bool


def create_invoice(locale: Locale, rng) -> Invoice:
    def choose(options):
        return options[rng.integers(len(options))]

    separators = str.maketrans(
        {",": choose(locale.group_separators), ".": locale.decimal_separator}
    )
    amount_format, negative_format = choose(locale.amount_formats), choose(locale.negative_formats)
    rows, expected = [list(locale.headers)], []
    for label in [*rng.permutation(DESCRIPTIONS)[: rng.integers(5, 13)].tolist(), locale.total]:
        row = [label, "", "", "", ""]
        for column in [4] if label == locale.total else [1, 2, choose((3, 4))]:
            if column == 1:
                value = row[1] = str(rng.integers(1, 200))
            else:
                amount, is_negative = 10 ** rng.uniform(0, 6.3), rng.random() < 0.15
                text = amount_format.format(f"{amount:,.2f}".translate(separators))
                row[column] = negative_format.format(text) if is_negative else text
                value = f"{-amount if is_negative else amount:.2f}"
            expected.append((value, label, locale.headers[column]))
        rows.append(row)
    return Invoice(rows, expected, int(rng.integers(7, 10)), rng.random() < 0.3, rng.random() < 0.5)


def render_with_chromium(invoice: Invoice, browser_page) -> bytes:
    """The description column is narrow, so that long descriptions wrap."""
    header, *rows = ([escape(text) for text in row] for row in invoice.rows)
    body = "".join(f"<tr><td>{'<td>'.join(row)}" for row in rows)
    family = "monospace" if invoice.is_monospace else "sans-serif"
    browser_page.set_content(
        f"""<style>
        body {{ font: {invoice.font_size}pt {family} }}
        table {{ border-collapse: collapse; width: 100% }}
        td, th {{ padding: 4px 8px; border: {int(invoice.is_ruled)}px solid }}
        td:first-child {{ width: 9em }}
        td + td {{ text-align: right; white-space: pre }}
        th {{ background: #ddd }}
        </style><h1>Invoice</h1><table><tr><th>{"<th>".join(header)}{body}</table>"""
    )
    return browser_page.pdf(format="A4", print_background=True)


def render_with_reportlab(invoice: Invoice) -> bytes:
    """The headers are left-aligned, and the numbers right-aligned."""
    font, file = "DejaVuSansMono" if invoice.is_monospace else "DejaVuSans", BytesIO()
    pdfmetrics.registerFont(ttfonts.TTFont(font, FONT_DIRECTORY / f"{font}.ttf"))
    style = [
        ("FONT", (0, 0), (-1, -1), font, invoice.font_size),
        ("ALIGN", (1, 1), (-1, -1), "RIGHT"),
    ]
    style += [("GRID", (0, 0), (-1, -1), 0.5, "black")] * invoice.is_ruled
    SimpleDocTemplate(file).build(
        [Table([["Invoice"]]), Spacer(1, 20), Table(invoice.rows, style=style)]
    )
    return file.getvalue()


def render_with_matplotlib(invoice: Invoice) -> bytes:
    """Its fonts are Type 3."""
    figure, file = Figure((8.27, 11.69)), BytesIO()
    font = {
        "size": invoice.font_size,
        "family": "monospace" if invoice.is_monospace else "sans-serif",
    }
    for row_index, row in enumerate(invoice.rows):
        for x, text in zip((0.05, 0.36, 0.56, 0.76, 0.96), row, strict=True):
            alignment = "left" if x < 0.1 else "right"
            figure.text(x, 0.9 - 0.02 * row_index, text, font, ha=alignment, parse_math=False)
    figure.savefig(file, format="pdf")
    return file.getvalue()


def generate_invoices(browser_page, half: int, count: int = 3):
    """Yield (generator, PDF, expected numbers), `count` times for each generator and locale."""
    rng = np.random.default_rng(half)
    renderers = {
        "Chromium": lambda invoice: render_with_chromium(invoice, browser_page),
        "ReportLab": render_with_reportlab,
        "Matplotlib": render_with_matplotlib,
    }
    for name, render in renderers.items():
        for locale in [*LOCALES.values()] * count:
            invoice = create_invoice(locale, rng)
            yield name, render(invoice), invoice.expected
