"""Make users' file names and labels safe to print on a terminal."""


def to_printable(name: str) -> str:
    """Replace each control character or undecodable byte in `name` with a question mark."""
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)
