"""Files stored by released versions. They never change, and every later version opens them."""

import json
from pathlib import Path

FORMAT_1 = Path(__file__).parent / "format_1"  # as 0.1.0 writes it
FORMAT_2 = Path(__file__).parent / "format_2"  # as 0.2.0 writes it
FORMAT_3 = Path(__file__).parent / "format_3"  # as 0.3.0 writes it


def read_expected_values(released):
    """Return the models' fingerprints and the gallery's items. Item n shows the PNG of seed n."""
    return json.loads((released / "facts.json").read_bytes())
