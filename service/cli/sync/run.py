"""One pass that synchronizes the gallery with a directory."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from clipserve import Failure
from model.data.files import DirectoryScan, scan_directory
from model.utils.printable import to_printable
from model.utils.progress import Progress
from service.cli.spreadsheet.join import join_table
from service.cli.sync.api import FileResult, PlannedChange, SyncClient, TableRow
from service.cli.sync.disk import (
    DiskFile,
    DiskView,
    MissingReason,
    read_pixel_digest,
    to_path_prefix,
)
from service.cli.sync.matching import FileMatcher
from service.gallery.domain.sync_protocol import Outcome, RecordRow, SyncRoot


class SyncOptions(NamedTuple):
    prune: bool
    keep_originals: bool
    restore: bool


@dataclass
class SyncSummary:
    outcomes: dict[str, Outcome | Literal["skipped"]] = field(default_factory=dict)  # by path
    missing: Counter[MissingReason] = field(default_factory=Counter)  # live items with no file
    pruned_count: int = 0
    replaced_count: int = 0


def read_directory(
    directory: Path, table: Path | None, *, report: bool
) -> tuple[DirectoryScan, dict[str, TableRow]]:
    """Return the directory's files, and their rows in `table` by relative path."""
    scan, rows = scan_directory(directory), {}
    if table and scan.images:
        joined = join_table(table, scan)
        rows = joined.rows
        scan.other_files = [path for path in scan.other_files if directory / path != joined.file]
        if report:
            joined.print_report()
    if report:
        scan.report()
    return scan, rows


class Synchronizer:
    """Each request is atomic, and each pass plans from scratch, so a pass may stop at any point."""

    def __init__(self, client: SyncClient, options: SyncOptions) -> None:
        self._client, self.options = client, options
        self._rejected: dict[DiskFile | RecordRow, TableRow] = {}  # not sent again unless changed

    def run(self, scan: DirectoryScan, table: dict[str, TableRow]) -> SyncSummary:
        client, options, disk, summary = self._client, self.options, DiskView(), SyncSummary()
        prefix = to_path_prefix(str(scan.root))
        files = [disk.stat_file(prefix + path) for path in scan.images]
        matcher = FileMatcher(client, disk, str(scan.root), files)
        matcher.match()
        root = SyncRoot(client.collection, client.machine, matcher.root)
        # This goes first, to free the ids of replaced items for those that leave the trash.
        prunable = self._reconcile_missing_files(matcher, root, summary)
        rows = {prefix + path: row for path, row in table.items()}
        updates, uploads = self._plan_changes(matcher, root, rows, summary)
        with Progress("Indexing", len(updates) + len(uploads)) as progress:
            results = client.update_files(root.path, map(_add_header, updates), options.restore)
            _collect_results(results, summary, progress)
            results = client.upload_files(
                root.path, uploads, options.restore, options.keep_originals
            )
            rejected_paths = _collect_results(results, summary, progress)
        self._rejected |= {file: row for file, _, row, *_ in uploads if file.path in rejected_paths}
        changed_paths = [file.path for file, record in matcher.changed if record.state == "live"]
        summary.replaced_count += sum(summary.outcomes[path] == "added" for path in changed_paths)
        if options.prune:
            summary.pruned_count = client.prune_files(root.path, prunable, "pruned")
        return summary

    def _reconcile_missing_files(
        self, matcher: FileMatcher, root: SyncRoot, summary: SyncSummary
    ) -> list[RecordRow]:
        """Trash the items whose files were replaced, and return the records to prune."""
        to_update, replaced, prunable = [], [], []
        for record in matcher.missing:
            if record.state == "pruned":
                continue
            is_replaced = matcher.is_replaced(record)
            # With no signature, a user has restored the item. It stays, but loses its path.
            if record.root != root or (is_replaced and not record.stat_signature):
                to_update.append(PlannedChange(record, record, {}))
            if is_replaced and record.stat_signature:
                replaced.append(record)
                continue
            reason = matcher.get_missing_reason(record)
            if record.state == "live":
                summary.missing[reason] += 1
            if reason is MissingReason.DELETED:
                prunable.append(record)
        list(self._client.update_files(root.path, to_update))
        summary.replaced_count = self._client.prune_files(root.path, replaced, "replaced")
        return prunable

    def _plan_changes(
        self, matcher: FileMatcher, root: SyncRoot, rows: dict[str, TableRow], summary: SyncSummary
    ) -> tuple[list[PlannedChange], list[PlannedChange]]:
        """Return the changes that need no image, and those that do."""
        updates, to_upload = [], list[tuple[DiskFile, RecordRow | None]](matcher.changed)
        for file, record in matcher.same_content:
            is_included = record.state in ("live", "pruned") or self.options.restore
            summary.outcomes[file.path] = "unchanged" if is_included else "deleted"
            row = rows.get(file.path, {})
            recorded = record.path, record.stat_signature, record.mount_point, record.root
            is_moved = recorded != (file.path, file.stat_signature, file.mount_point, root)
            if is_moved or (_is_outdated(record, row) if is_included else not record.pixel_digest):
                may_be_copy = record.file_id in matcher.possible_copies
                updates.append(PlannedChange(file, record, row, may_be_copy=may_be_copy))
            lacks_original = self.options.keep_originals and not record.is_original
            if is_included and (record.state == "deleted" or lacks_original):
                to_upload.append((file, record))
        uploads = []
        for file, previous in [*to_upload, *((file, None) for file in matcher.new_files)]:
            if self._rejected.get(file) == (row := rows.get(file.path, {})):
                summary.outcomes[file.path] = "skipped"
            else:
                uploads.append(PlannedChange(file, previous, row))
        return updates, uploads


def _is_outdated(record: RecordRow, row: TableRow) -> bool:
    has_new_cells = row and any(value != record.fields.get(key) for key, value in row.items())
    return record.state != "live" or record.needs_header or bool(has_new_cells)


def _add_header(change: PlannedChange) -> PlannedChange:
    """Read the file's header if its record lacks it, as one from an older release does."""
    if not (change.record and change.record.needs_header):
        return change
    from PIL import Image  # slow to import

    from model.images.decode import FORMATS
    from service.gallery.sync.header import read_header

    path = Path(change.file.path)
    try:
        with Image.open(path, formats=FORMATS) as image:
            header = read_header(image, path.name)
    except OSError:  # the next pass retries
        return change
    # This reads the complete file, so it is done only where nothing else identifies the image.
    if change.record.state != "live" and not change.record.pixel_digest:
        header.pixel_digest = read_pixel_digest(change.file.path)
    return change._replace(header=header)


def _collect_results(
    results: Iterable[FileResult], summary: SyncSummary, progress: Progress
) -> set[str]:
    """Add `results` to `summary`, and return the paths of the files that would fail again."""
    rejected_paths = set()
    for path, result in results:
        progress.advance()
        if isinstance(result, Failure):
            progress.print_line(f"Skipped {to_printable(path)}: {result.message}")
            if result.code != "stale_record":
                rejected_paths.add(path)
        summary.outcomes[path] = "skipped" if isinstance(result, Failure) else result
    return rejected_paths
