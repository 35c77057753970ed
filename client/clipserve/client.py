"""The public client: adds search, duplicates, reports, export and import."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self, Unpack

import urllib3

from clipserve.archives import check_export_directory, create_archive, extract_archive
from clipserve.embedded import EmbeddedServer
from clipserve.filters import Filters, Names, to_filter_options, to_list
from clipserve.gallery import GalleryClient
from clipserve.results import Duplicate, Hits, Item, Json, Report, parse
from clipserve.transport import quote_path_segment
from clipserve.uploads import Image, read_image


class Client(GalleryClient):
    """A thread-safe client of a clipserve service.

    An image is a path, bytes, a binary file, a PIL image or a NumPy array. Requests are retried
    after a 429, 502 or 503, and a retried write never takes effect twice.
    """

    _server: EmbeddedServer | None = None

    @classmethod
    def local(
        cls,
        model: str | os.PathLike[str] | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        *,
        timeout: float = 600,
        retries: int = 10,
        **settings: Any,
    ) -> Self:
        """Return a client with an embedded server, which runs until the client is closed.

        With no `state_dir` the gallery is temporary. `model` defaults to the gallery's model, or
        else to the digits model. `settings` are server settings, such as `device="cpu"`.
        """
        server = EmbeddedServer("library", settings | {"model": model, "state_dir": state_dir})
        client = cls(server.url, server.key, timeout=timeout, retries=retries)
        client._server = server
        return client

    def close(self) -> None:
        super().close()
        if self._server:
            self._server.stop()

    def search(
        self,
        q: str,
        *,
        not_text: str | None = None,
        k: int = 5,
        offset: int | None = None,
        check_fit: bool | None = None,
        group_by: str | None = None,
        **filters: Unpack[Filters],
    ) -> Hits:
        """Return the items that contain the words of `q`, then those whose image it describes.

        `group_by` names a metadata field, and keeps the best item for each of its values.
        """
        options = to_filter_options(filters) | {
            "q": q,
            "not_text": not_text,
            "k": k,
            "offset": offset,
            "check_fit": check_fit,
            "group_by": group_by,
        }
        return Hits(self.http.json("GET", "/search", options))

    def similar(
        self,
        image: Image | None = None,
        *,
        text: str | None = None,
        id: str | None = None,
        embedding: Iterable[float] | None = None,
        not_text: str | None = None,
        text_weight: float | None = None,
        k: int = 5,
        offset: int | None = None,
        min_similarity: float | None = None,
        exact: bool | None = None,
        check_fit: bool | None = None,
        group_by: str | None = None,
        **filters: Unpack[Filters],
    ) -> Hits:
        """Return the items nearest to `image`, the item `id`, `embedding` or `text`.

        `text` may also be combined with one of the others, to refine it.
        """
        if image is not None and embedding is not None:
            raise ValueError("Give either `image` or `embedding`, not both.")
        options = to_filter_options(filters) | {
            "text": text,
            "id": id,
            "not_text": not_text,
            "text_weight": text_weight,
            "k": k,
            "offset": offset,
            "min_similarity": min_similarity,
            "exact": exact,
            "check_fit": check_fit,
            "group_by": group_by,
        }
        if embedding is not None:
            body = {"embedding": [float(value) for value in embedding]}
            return Hits(self.http.json("POST", "/similar", options, body=body))
        if image is None:
            return Hits(self.http.json("GET", "/similar", options))
        return Hits(self.http.json("POST", "/similar", options, files=[read_image(image)]))

    def duplicates(
        self,
        *,
        min_similarity: float | None = None,
        compare_pixels: bool | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[list[Duplicate]]:
        """Yield groups of items that are copies of the same image."""
        thresholds = {"min_similarity": min_similarity, "compare_pixels": compare_pixels}
        for group in self._iter_rows(
            "/duplicates", "groups", to_filter_options(filters) | thresholds, limit
        ):
            yield parse(list[Duplicate], group)

    def keep(self, keep: str, remove: Names) -> Item:
        """Trash the items `remove`, and merge their label and metadata into `keep`."""
        body = {"keep": keep, "remove": to_list(remove)}
        return parse(Item, self.http.json("POST", "/duplicates/keep", body=body))

    def report(
        self, collection: str, *, template: str | None = None, limit: int | None = None
    ) -> Report:
        """Return the cross-validated accuracy of a collection's few-shot classifier."""
        path = f"/collections/{quote_path_segment(collection)}/report"
        return parse(Report, self.http.json("GET", path, {"template": template, "limit": limit}))

    def export_gallery(
        self,
        directory: str | os.PathLike[str],
        *,
        collection: Names | None = None,
        full: bool = False,
    ) -> dict[str, int]:
        """Write the gallery or `collection` to an empty `directory`, and return the item counts."""
        check_export_directory(path := Path(directory).expanduser())
        options = to_filter_options({"collection": collection}) | {"full": full}
        response = self.http.send("GET", "/export", options, stream=True)
        try:
            return extract_archive(response, path)
        except urllib3.exceptions.HTTPError as error:
            raise self.http.create_unreachable_error(error) from error
        finally:
            response.close()  # a partly read connection must not be reused
            response.release_conn()

    def import_gallery(self, directory: str | os.PathLike[str]) -> Json:
        """Add the items of the export in `directory`, and return the response of POST /import."""
        path = Path(directory).expanduser()
        archive = create_archive(path, self.limits["max_body_bytes"])
        options = {"directory": _to_absolute_text(path)}
        return dict(self.http.json("POST", "/import", options, body=archive))


def _to_absolute_text(path: Path) -> str:
    """Return `path` as an absolute POSIX path in valid Unicode, without a Windows drive."""
    return "/" + os.fsencode("/".join(path.resolve().parts[1:])).decode(errors="replace")
