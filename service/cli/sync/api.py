"""A client of the /folders routes, for one collection and machine."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from clipserve import Client, Failure
from clipserve.uploads import BatchLimits, Upload, iter_upload_batches
from model.utils.batches import batched
from service.cli.sync.disk import DiskFile, to_path_prefix
from service.gallery.domain.sync_protocol import (
    ChangesRequest,
    FileChange,
    Header,
    ListRecordsRequest,
    Outcome,
    PruneFilesRequest,
    PruneReason,
    RecordRow,
    RootRequest,
    RootRow,
    SyncRoot,
    UpdateFilesRequest,
    UploadFilesRequest,
    decode_path,
    encode_path,
)

TableRow = dict[str, Any]  # a file's cells in the --metadata table; None for an empty one
FileResult = tuple[str, Outcome | Failure]  # with the file's path

BATCH_FILES, BATCH_BYTES = 256, 2 << 20  # few enough photos that a slow model responds soon
PRUNE_BATCH_SIZE = 32  # their images move to the trash in one commit
UPLOAD_CONCURRENCY = 8  # so that the server decodes the next files while the model runs


class PlannedChange(NamedTuple):
    file: DiskFile | RecordRow
    record: RecordRow | None
    row: TableRow
    header: Header | None = None
    may_be_copy: bool = False


class SyncClient:
    def __init__(self, client: Client, collection: str, machine: str) -> None:
        self._http, self.collection, self.machine = client.http, collection, machine
        max_files = min(BATCH_FILES, client.limits["max_texts"])  # each has a form field
        self._limits = BatchLimits.from_service_limits(client.limits, max_files, BATCH_BYTES)

    def list_roots(self, directory: str) -> dict[int, SyncRoot]:
        """Return all roots of the collection by id. `directory` is about to be indexed."""
        request = RootRequest.model_construct(**self._get_root_options(directory))
        rows = map(RootRow._make, self._post("list", request)["rows"])
        return {
            row.root_id: SyncRoot(self.collection, row.machine, decode_path(row.path))
            for row in rows
        }

    def list_records(self, root_id: int, root: SyncRoot, current_path: str) -> Iterator[RecordRow]:
        """Yield the root's records, with their paths under `current_path`."""
        prefix, request = (
            to_path_prefix(current_path),
            ListRecordsRequest(folder_id=root_id, after=0),
        )
        while rows := self._post("records", request)["rows"]:
            records = [RecordRow.from_wire(row, root, prefix) for row in rows]
            yield from records
            request.after = records[-1].file_id

    def update_files(
        self, root: str, changes: Iterable[PlannedChange], restore: bool = False
    ) -> Iterator[FileResult]:
        """Give records new paths, stat signatures or fields, in order. No image is sent."""
        for batch in batched(changes, BATCH_FILES):
            request = self._build_request(UpdateFilesRequest, root, batch, restore=restore)
            yield from _parse_results(batch, self._post("update", request))

    def upload_files(
        self, root: str, changes: Sequence[PlannedChange], restore: bool, keep_originals: bool
    ) -> Iterator[FileResult]:
        """Send new and changed files."""
        if not changes:
            return
        from model.data.reading import (
            map_with_prefetch,  # imports OpenCV, which would slow a rescan
        )

        failures: list[FileResult] = []

        def send_batch(pairs: list[tuple[PlannedChange, Upload]]) -> list[FileResult]:
            batch, files = zip(*pairs, strict=True)
            request = self._build_request(
                UploadFilesRequest, root, batch, restore=restore, keep_originals=keep_originals
            )
            response = self._http.json("POST", "/folders/send", request.model_dump(), files=files)
            return _parse_results(batch, response)

        def add_failure(change: PlannedChange, failure: Failure) -> None:
            failures.append((change.file.path, failure))

        sources = ((change, change.file.path) for change in changes)
        requests = iter_upload_batches(sources, self._limits, add_failure)
        for results in map_with_prefetch(
            send_batch, requests, UPLOAD_CONCURRENCY, UPLOAD_CONCURRENCY
        ):
            yield from results
        yield from failures

    def prune_files(self, root: str, records: Iterable[RecordRow], reason: PruneReason) -> int:
        """Move the records' items to the trash, and return their count."""
        changes = (PlannedChange(record, record, {}) for record in records)
        requests = (
            self._build_request(PruneFilesRequest, root, batch, reason=reason)
            for batch in batched(changes, PRUNE_BATCH_SIZE)
        )
        return sum(self._post("prune", request)["deleted"] for request in requests)

    def _build_request(
        self,
        request_type: type[ChangesRequest],
        root: str,
        changes: Iterable[PlannedChange],
        **options: Any,
    ) -> ChangesRequest:
        """The request is not validated here, so that any error message is the server's."""
        prefix = to_path_prefix(root)
        options["change"] = [
            FileChange(
                path=encode_path(file.path.removeprefix(prefix)),
                stamp=file.stat_signature,
                mount=encode_path(file.mount_point),
                file_id=record.file_id if record else None,
                fields=row,
                header=header,
                may_be_copy=may_be_copy,
            )
            for file, record, row, header, may_be_copy in changes
        ]
        return request_type.model_construct(**self._get_root_options(root), **options)

    def _get_root_options(self, root: str) -> dict[str, Any]:
        return {"collection": self.collection, "machine": self.machine, "root": encode_path(root)}

    def _post(self, route: str, request: RootRequest | ListRecordsRequest) -> Any:
        return self._http.json("POST", f"/folders/{route}", body=request.model_dump())


def _parse_results(changes: Iterable[PlannedChange], response: Any) -> list[FileResult]:
    return [
        (change.file.path, result.get("outcome") or Failure(**result["error"]))
        for change, result in zip(changes, response["results"], strict=True)
    ]
