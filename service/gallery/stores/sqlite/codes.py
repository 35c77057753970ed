"""Queries on SQLite's quantized vectors. A vector's `serial` is its insertion order."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from service.gallery.stores.sql.rows import Connection, execute_values, fetch_blocks


class QuantizerState(NamedTuple):
    """A row of gallery_quantizers."""

    quantizer: int
    trained_at_count: int
    trained_at_serial: int
    coded_to_serial: int

    @property
    def is_usable(self) -> bool:
        return self.coded_to_serial >= self.trained_at_serial


def read_quantizer_states(db: Connection, fingerprint: str) -> list[QuantizerState]:
    """Return the model's quantizers, oldest first."""
    columns = ", ".join(QuantizerState._fields)
    sql = f"SELECT {columns} FROM gallery_quantizers WHERE model = ? ORDER BY 1"
    return [QuantizerState(*row) for row in db.execute(sql, [fingerprint])]


def read_parameters(db: Connection, quantizer_id: int) -> bytes:
    sql = "SELECT parameters FROM gallery_quantizers WHERE quantizer = ?"
    return bytes(db.execute(sql, [quantizer_id]).fetchone()[0])


def read_codes(db: Connection, quantizer_id: int) -> Iterator[list[tuple[int, bytes]]]:
    """Yield blocks of (row id, code)."""
    sql = "SELECT number, code FROM gallery_codes WHERE quantizer = ?"
    return fetch_blocks(db.execute(sql, [quantizer_id]))


def read_last_serial(db: Connection) -> int:
    return int(db.execute("SELECT max(serial) FROM gallery_vectors").fetchone()[0])


def sample_row_ids(db: Connection, fingerprint: str, count: int) -> list[int]:
    """Sample by a multiplicative hash, so that quantizer training is deterministic."""
    order = "number * 2654435761 % 4294967296"
    sql = f"SELECT number FROM gallery_vectors WHERE model = ? ORDER BY {order} LIMIT ?"
    return [row_id for (row_id,) in db.execute(sql, [fingerprint, count])]


def read_vectors_after(db: Connection, fingerprint: str, serial: int, limit: int) -> dict[int, Any]:
    """Return the model's next `limit` encoded vectors after `serial`, keyed by serial."""
    # The unary + makes SQLite use the `serial` index.
    sql = "SELECT serial, vector FROM gallery_vectors WHERE serial > ? AND +model = ?"
    return dict(db.execute(f"{sql} ORDER BY serial LIMIT ?", [serial, fingerprint, limit]))


def add_quantizer(
    db: Connection, fingerprint: str, count: int, serial: int, parameters: bytes
) -> None:
    db.execute(
        "INSERT INTO gallery_quantizers (model, trained_at_count, trained_at_serial, parameters)"
        " VALUES (?, ?, ?, ?)",
        [fingerprint, count, serial, parameters],
    )


def add_codes(
    db: Connection, state: QuantizerState, codes: Iterable[tuple[int, bytes]], coded_to: int
) -> None:
    """Store (serial, code) pairs, ignoring those whose vector was deleted."""
    execute_values(
        db,
        f"INSERT INTO gallery_codes SELECT number, {state.quantizer}, column2"
        " FROM ({}) JOIN gallery_vectors ON serial = column1",
        list(codes),
    )
    sql = "UPDATE gallery_quantizers SET coded_to_serial = ? WHERE quantizer = ?"
    db.execute(sql, [coded_to, state.quantizer])
    if not state.is_usable and coded_to >= state.trained_at_serial:
        # Triggers a reload in workers.
        db.execute("INSERT INTO gallery_changes (number) VALUES (0)")


def discard_codes(db: Connection, quantizer_id: int, limit: int) -> None:
    """Delete up to `limit` codes of a quantizer, or the quantizer itself if it has none."""
    sql = (
        "DELETE FROM gallery_codes WHERE quantizer = ? AND number IN"
        " (SELECT number FROM gallery_codes WHERE quantizer = ? LIMIT ?)"
    )
    if not db.execute(sql, [quantizer_id, quantizer_id, limit]).rowcount:
        db.execute("DELETE FROM gallery_quantizers WHERE quantizer = ?", [quantizer_id])
