"""The disk cache of OpenVINO exports. A corrupt or outdated export is recreated.

Using a valid export needs no write access.
"""

import json
import logging
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from model.artifact.loading import ModelArtifact
from model.engines.openvino.files import ExportedEncoder, compute_checksums
from model.engines.openvino.runtime import ov
from model.errors import ClipserveError
from model.utils.cache import get_cache_directory
from model.utils.extras import require_packages
from model.utils.subprocesses import call_with_isolated_torch

# Increment this when existing exports must no longer be used.
EXPORT_VERSION = 4
MANIFEST_FILE = "export.json"

PrecisionCandidates = dict[str, list[str]]  # for each encoder, the precisions to try, fastest first

log = logging.getLogger(__name__)


class ExportCache:
    """One model's exported encoders. A manifest lists those that have been exported so far."""

    def __init__(
        self, artifact: ModelArtifact, candidates: PrecisionCandidates, threads: int
    ) -> None:
        self._artifact, self._candidates, self._threads = artifact, candidates, threads
        openvino_version = ov.__version__.partition("-")[0]
        name = "-".join([artifact.fingerprint, *candidates["image"], f"ov{openvino_version}"])
        self._directory = get_cache_directory("exports", name)
        self._key = {
            "version": EXPORT_VERSION,
            "model": artifact.fingerprint,
            "choices": candidates,
        }

    def get_or_create(self, required_names: Collection[str]) -> dict[str, ExportedEncoder]:
        """Export those of `required_names` that are missing, and return every valid encoder."""
        entries = self._read_valid_entries()
        if any(name not in entries for name in required_names):
            require_packages("torch", purpose="Exporting the model for this CPU and precision")
            try:
                # Of the workers that start together, only the first exports.
                with FileLock(self._directory / "lock"):
                    entries = self._read_valid_entries()
                    if missing_names := [name for name in required_names if name not in entries]:
                        entries |= self._export(missing_names)
                        manifest = json.dumps(entries | {"made_from": self._key}, indent=2)
                        (self._directory / MANIFEST_FILE).write_text(manifest)
            except OSError as error:
                raise ClipserveError(
                    f"The export in {self._directory} is missing, corrupt or outdated, and cannot "
                    f"be written ({error.strerror}). Set CLIPSERVE_CACHE_DIR to a writable "
                    "directory with free space."
                ) from error
        return {
            name: ExportedEncoder(self._get_file(name), entry["precision"], entry["sha256"])
            for name, entry in entries.items()
        }

    def _get_file(self, name: str) -> Path:
        return self._directory / f"{name}.xml"

    def _read_valid_entries(self) -> dict[str, Any]:
        """Return the manifest's entry for each encoder whose files match their checksums."""
        entries = {}
        for name, precisions in self._candidates.items():
            with suppress(OSError, ValueError, KeyError, TypeError):
                manifest = json.loads((self._directory / MANIFEST_FILE).read_bytes())
                if (
                    manifest["made_from"] == self._key
                    and manifest[name]["precision"] in precisions
                    and manifest[name]["sha256"] == compute_checksums(self._get_file(name))
                ):
                    entries[name] = manifest[name]
        return entries

    def _export(self, names: list[str]) -> dict[str, Any]:
        model_name = self._artifact.config.name
        if any(self._get_file(name).exists() for name in names):
            log.warning("The export of %s is corrupt or outdated. Recreating it.", model_name)
        if self._artifact.is_large:
            towers = f"{' and '.join(names)} tower{'s' * (len(names) > 1)}"
            print(f"Exporting the {towers} of {model_name}. This happens once.", file=sys.stderr)
        candidates = {name: self._candidates[name] for name in names}
        return _run_exporter(self._artifact, self._directory, candidates, self._threads)


def _run_exporter(
    artifact: ModelArtifact, output_directory: Path, candidates: PrecisionCandidates, threads: int
) -> dict[str, Any]:
    exporter = "model.engines.openvino.export:export_encoders"
    arguments = artifact.path, artifact.fingerprint, output_directory, candidates, threads
    return dict(call_with_isolated_torch(exporter, *arguments))
