"""Maintains the quantized codes of a large SQLite gallery, which workers load from the store.

Progress is stored too, so the job resumes after any interruption.
"""

import logging
from importlib.util import find_spec

from service.gallery.stores.sqlite import SqliteStore, codes

MAX_EXACT_ITEMS = 50_000
MIN_DIM = 256  # shorter vectors need little memory, and lose too much accuracy as codes
TRAINING_VECTORS = 8000
STEP_VECTORS = 4096
MAX_UNENCODED_VECTORS = 256  # a worker encodes these itself, which saves a commit per insert

log = logging.getLogger(__name__)


def should_compress(count: int, dim: int) -> bool:
    return count > MAX_EXACT_ITEMS and dim >= MIN_DIM and find_spec("faiss") is not None


def run_compression_step(store: SqliteStore) -> bool:
    """Do at most a few seconds of work, and return whether there was any."""
    if not should_compress(count := store.get_counts().embedded, store.dim):
        return False
    with store.try_job_lock("compression") as is_acquired:
        if not is_acquired:
            return False
        with store.get_connection() as db:
            quantizers, serial = (
                codes.read_quantizer_states(db, store.fingerprint),
                codes.read_last_serial(db),
            )
        newest = quantizers[-1] if quantizers else None
        # Retrain once the gallery has doubled, since its distribution may have drifted.
        if newest is None or serial - newest.trained_at_serial > newest.trained_at_count:
            _train_quantizer(store, count, serial)
        elif not newest.is_usable or serial - newest.coded_to_serial > MAX_UNENCODED_VECTORS:
            _encode_next_batch(store, newest, serial)
        elif len(quantizers) > 1:
            with store.begin_write() as db:
                codes.discard_codes(db, quantizers[0].quantizer, 8 * STEP_VECTORS)
        else:
            return False
    return True


def _train_quantizer(store: SqliteStore, count: int, serial: int) -> None:
    from service.gallery.vector_index.quantizer import Quantizer  # only a large gallery needs faiss

    log.info("Compressing the vectors of %d gallery items", count)
    with store.get_connection() as db:
        row_ids = codes.sample_row_ids(db, store.fingerprint, TRAINING_VECTORS)
        sample = store.read_vectors(db, row_ids)
    parameters = Quantizer.train(sample).to_bytes()
    with store.begin_write() as db:
        codes.add_quantizer(db, store.fingerprint, count, serial, parameters)


def _encode_next_batch(store: SqliteStore, state: codes.QuantizerState, last_serial: int) -> None:
    from service.gallery.vector_index.quantizer import Quantizer

    with store.get_connection() as db:
        quantizer = Quantizer.from_bytes(codes.read_parameters(db, state.quantizer))
        stored = codes.read_vectors_after(
            db, store.fingerprint, state.coded_to_serial, STEP_VECTORS
        )
    new_codes = quantizer.encode(store.decode_all(list(stored.values())))
    by_serial = zip(stored, map(bytes, new_codes), strict=True)
    with store.begin_write() as db:
        codes.add_codes(db, state, by_serial, max(stored, default=last_serial))
