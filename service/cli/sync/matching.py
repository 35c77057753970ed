"""Pair the files on disk with the server's records. docs/indexing.md has the rules."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from hashlib import blake2b
from pathlib import Path

from model.data.files import is_ignored_name
from service.cli.sync.api import SyncClient
from service.cli.sync.disk import (
    DiskFile,
    DiskView,
    MissingReason,
    get_rename_key,
    has_inode,
    read_pixel_digest,
    to_path_prefix,
)
from service.gallery.domain.sync_protocol import RecordRow, SyncRoot

FileMatch = tuple[DiskFile, RecordRow]
GetKey = Callable[[DiskFile | RecordRow], Hashable]

MAX_METADATA_GROWTH = 128 << 10  # in bytes, when a photo manager rewrites a file's metadata


class FileMatcher:
    """Each step of `match` pairs some of the files and records that earlier steps left."""

    def __init__(
        self, client: SyncClient, disk: DiskView, directory: str, files: list[DiskFile]
    ) -> None:
        self._client, self._disk, self._directory = client, disk, directory
        self._paths = {file.path for file in files}
        self.root = directory  # the indexed root that contains `directory`
        self.same_content: list[FileMatch] = []  # the path may differ
        self.changed: list[FileMatch] = []
        self.possible_copies: set[int] = set()  # the matched records whose files may still exist
        self.new_files = files
        self.missing: list[RecordRow] = []  # the unmatched records under `directory`
        self._external: list[RecordRow] = []  # those of the rest of the collection
        self._scanned_ids: set[int] = set()  # of the records under `directory`

    def match(self) -> None:
        other_roots = self._load_overlapping_roots()
        self.same_content += self._pair(self.missing, lambda file: (file.path, file.stat_signature))
        if not self.new_files:
            return
        for root_id, root in other_roots.items():
            self._external += self._client.list_records(root_id, root, self._resolve_root(root))
        self._resolve_legacy_paths()
        self._scanned_ids = {record.file_id for record in self.missing}
        record_counts = Counter(map(_get_disk_key, filter(_is_current, self._list_unmatched())))
        sizes = {file.size for file in self.new_files}
        all_external = self._external
        self._external = [record for record in all_external if record.size in sizes]
        self._pair_by_content(lambda record: record.state == "live", _get_path)
        self._pair_renamed()
        self._pair_by_content(lambda record: record.state != "pruned", _get_path)
        # Of several copies of an image, each takes the record with its own path or name.
        for get_key in _get_path, _get_name, _get_no_key:
            self._pair_by_content(self._is_deleted, get_key)
        self._pair_moved_from_absent_disks(record_counts)
        self.changed = self._pair(filter(_is_current, self.missing), _get_path)
        self._pair_changed_in_moved_roots(all_external, record_counts)
        self._pair_by_pixels()

    def get_missing_reason(self, record: RecordRow) -> MissingReason:
        """Return why the file of `record`, which is in `missing`, was not found.

        A path that the scan skips counts as deleted: older releases also indexed recycle bins and
        snapshots.
        """
        if self.is_replaced(record) or not _is_scanned(self._directory, record.path):
            return MissingReason.DELETED
        return self._disk.get_missing_reason(record)

    def is_replaced(self, record: RecordRow) -> bool:
        return record.path in self._paths

    def _list_unmatched(self) -> list[RecordRow]:
        return self.missing + self._external

    def _resolve_root(self, root: SyncRoot) -> str:
        """A root that was moved may have left a symlink at its recorded path."""
        is_local = root.path and root.machine == self._client.machine
        return os.path.realpath(root.path) if is_local else root.path

    def _load_overlapping_roots(self) -> dict[int, SyncRoot]:
        """Load their records, set `root` to the outermost one, and return the other roots."""
        prefix, other_roots = to_path_prefix(self._directory), {}
        for root_id, root in self._client.list_roots(self._directory).items():
            if not _are_overlapping(root_path := self._resolve_root(root), self._directory):
                other_roots[root_id] = root
                continue
            records = list(self._client.list_records(root_id, root, root_path))
            is_local = root.machine == self._client.machine
            mounts = set() if is_local else self._find_shared_mounts(records)
            for record in records:
                is_here = is_local or record.mount_point in mounts
                is_scanned = is_here and record.path.startswith(prefix)
                (self.missing if is_scanned else self._external).append(record)
            live_paths = (record.path for record in records if record.state == "live")
            if any(is_local or mounts or path in self._paths for path in live_paths):
                self.root = min(self.root, root_path, key=len)
        return other_roots

    def _find_shared_mounts(self, records: list[RecordRow]) -> set[str]:
        """Return another host's mount points that this one has too, as after a change of name."""
        files = (self._disk.stat_file(record.path) for record in records)
        existing = {(file.path, file.stat_signature) for file in files if has_inode(file)}
        return {
            record.mount_point
            for record in records
            if (record.path, record.stat_signature) in existing
        }

    def _resolve_legacy_paths(self) -> None:
        """The path of a record from 0.1.0 is a / and a hash of the real path."""
        by_hash = {record.path[1:]: record for record in self._external if not record.root.path}
        if not by_hash:
            return
        self._external = [record for record in self._external if record.root.path]
        recorded_paths = {record.path for record in self.missing}
        for file in self.new_files:
            digest = blake2b(os.fsencode(f"{self._client.collection}/{file.path}"), digest_size=8)
            if file.path not in recorded_paths and (
                record := by_hash.pop(digest.hexdigest(), None)
            ):
                self.missing.append(record._replace(path=file.path))
        self._external += by_hash.values()

    def _pair_renamed(self) -> None:
        """Pair files by inode, which proves a move even if it left a directory empty."""
        # Renaming a directory preserves the stat signatures, so its files need not be read.
        signatures = {file.stat_signature for file in self.new_files if has_inode(file)}
        records = (
            record for record in self._list_unmatched() if record.stat_signature in signatures
        )
        self.same_content += self._pair(
            filter(self._is_absent, records), lambda file: file.stat_signature
        )
        self._pair_by_content(self._is_absent, get_rename_key)

    def _pair_moved_from_absent_disks(self, record_counts: Counter[Hashable]) -> None:
        """Pair files that were moved off a memory card, which is now empty or unmounted.

        An unmounted disk may be an archive of which a few files were copied. So its items move
        only if the majority of its `record_counts` records match.
        """
        candidates = [
            record
            for record in self._find_content_matches(self._is_absent, _get_no_key)
            if record.root.machine == self._client.machine or record.file_id in self._scanned_ids
        ]
        match_counts = Counter(map(_get_disk_key, candidates))
        for record in candidates:
            disk_key, reason = _get_disk_key(record), self._disk.get_missing_reason(record)
            is_majority = 2 * match_counts[disk_key] > record_counts[disk_key]
            if reason is MissingReason.EMPTY_DIRECTORY or (
                reason is MissingReason.UNMOUNTED and is_majority
            ):
                self.possible_copies.add(record.file_id)
        for get_key in _get_name, _get_no_key:
            self._pair_by_content(lambda record: record.file_id in self.possible_copies, get_key)

    def _pair_changed_in_moved_roots(
        self, external: list[RecordRow], record_counts: Counter[Hashable]
    ) -> None:
        """Pair by relative path the changed files of a root that was moved to this directory.

        A root was moved if the majority of its `record_counts` records match at their paths.
        """

        def get_moved_path(file: DiskFile | RecordRow) -> str:
            if isinstance(file, DiskFile):
                return file.path
            relative_path = file.path.removeprefix(to_path_prefix(file.root.path))
            return to_path_prefix(self._directory) + relative_path

        matches = self.same_content if self.new_files else []
        moved_counts = Counter(
            _get_disk_key(record) for file, record in matches if get_moved_path(record) == file.path
        )
        matched_ids = {record.file_id for _, record in matches}
        records = [
            record
            for record in filter(_is_current, external)
            if 2 * moved_counts[_get_disk_key(record)] > record_counts[_get_disk_key(record)]
            and record.file_id not in matched_ids
            and self._is_absent(record)
        ]
        self.changed += self._pair(records, get_moved_path)

    def _pair_by_pixels(self) -> None:
        """Pair files that were both renamed and given new metadata, as photo managers do."""
        reasons = MissingReason.DELETED, MissingReason.EMPTY_DIRECTORY
        records = [
            record
            for record in filter(_is_current, self.missing if self.new_files else [])
            if record.pixel_digest and self.get_missing_reason(record) in reasons
        ]
        size_classes = {
            record.size // MAX_METADATA_GROWTH + offset
            for record in records
            for offset in (-1, 0, 1)
        }

        def get_pixel_digest(file: DiskFile | RecordRow) -> str:
            if isinstance(file, RecordRow):
                return file.pixel_digest
            is_candidate = file.size // MAX_METADATA_GROWTH in size_classes
            return read_pixel_digest(file.path) if is_candidate else ""

        self.changed += self._pair(records, get_pixel_digest)

    def _is_absent(self, record: RecordRow) -> bool:
        """Return whether the file of `record` no longer exists at its recorded path.

        Under the scanned directory, the scan has shown this. Elsewhere a hard link may still exist.
        """
        if record.file_id in self._scanned_ids:
            return True
        return self._disk.get_missing_reason(record) is not MissingReason.INACCESSIBLE

    def _is_deleted(self, record: RecordRow) -> bool:
        if not (_is_current(record) and record.root.path):  # pruned, or at an unknown path
            return True
        if record.file_id in self._scanned_ids:
            return self.get_missing_reason(record) is MissingReason.DELETED
        is_local = record.root.machine == self._client.machine
        return is_local and self._disk.get_missing_reason(record) is MissingReason.DELETED

    def _find_content_matches(
        self, is_available: Callable[[RecordRow], bool], get_key: GetKey
    ) -> list[RecordRow]:
        """Return the available records that have the key and the digest of a new file."""
        records = self._list_unmatched() if self.new_files else []
        # A file is read only if a record has its size, and `is_available`, which accesses the
        # disk, is called only if a file has the record's digest.
        sizes = {(get_key(record), record.size) for record in records}
        digests = {
            (get_key(file), self._disk.get_digest(file.path))
            for file in self.new_files
            if (get_key(file), file.size) in sizes
        }
        return [
            record
            for record in records
            if (get_key(record), record.digest) in digests and is_available(record)
        ]

    def _pair_by_content(self, is_available: Callable[[RecordRow], bool], get_key: GetKey) -> None:
        records = self._find_content_matches(is_available, get_key)
        sizes = {(get_key(record), record.size) for record in records}

        def get_content_key(file: DiskFile | RecordRow) -> Hashable:
            if isinstance(file, RecordRow):
                return get_key(file), file.digest
            is_candidate = (get_key(file), file.size) in sizes
            return get_key(file), self._disk.get_digest(file.path) if is_candidate else None

        self.same_content += self._pair(records, get_content_key)

    def _pair(self, records: Iterable[RecordRow], get_key: GetKey) -> list[FileMatch]:
        """Pair each new file with a record of equal key, preferring a live and current one."""
        records_by_key = defaultdict(list)
        for record in sorted(records, key=lambda row: (row.state == "live", _is_current(row))):
            records_by_key[get_key(record)].append(record)
        if not records_by_key:
            return []
        matches, unmatched = [], []
        for file in self.new_files:
            if candidates := records_by_key.get(get_key(file)):
                matches.append((file, candidates.pop()))
            else:
                unmatched.append(file)
        matched_ids = {record.file_id for _, record in matches}
        self.new_files = unmatched
        self.missing = [record for record in self.missing if record.file_id not in matched_ids]
        self._external = [record for record in self._external if record.file_id not in matched_ids]
        return matches


def resolve_directory(client: SyncClient, directory: Path) -> Path:
    """Return the real path of `directory`, unless a symlink inside an indexed root leads to it."""
    roots = {root.path for root in client.list_roots(str(directory.resolve())).values()}
    for parent in directory.absolute().parents:
        path = parent.resolve() / directory.absolute().relative_to(parent)
        if (root := str(parent.resolve())) in roots and _is_scanned(root, str(path)):
            return path
    return directory.resolve()


def _get_path(file: DiskFile | RecordRow) -> str:
    return file.path


def _get_name(file: DiskFile | RecordRow) -> str:
    return file.path.rpartition("/")[2]


def _get_no_key(_: DiskFile | RecordRow) -> None:
    return None


def _get_disk_key(record: RecordRow) -> Hashable:
    return record.root, record.mount_point


def _is_current(record: RecordRow) -> bool:
    """Return False if the record's file was pruned or replaced."""
    return bool(record.stat_signature)


def _are_overlapping(root: str, directory: str) -> bool:
    is_nested = _is_scanned(root, directory) or _is_scanned(directory, root)
    return bool(root) and (root == directory or is_nested)


def _is_scanned(directory: str, path: str) -> bool:
    """Return whether a scan of `directory` would visit `path`."""
    prefix = to_path_prefix(directory)
    return path.startswith(prefix) and not any(
        map(is_ignored_name, path.removeprefix(prefix).split("/"))
    )
