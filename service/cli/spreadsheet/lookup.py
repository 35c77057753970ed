"""Find the images that the cells of a column name: by path, file name, URL or file stem."""

import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from model.data.files import IMAGE_SUFFIXES, DirectoryScan
from model.data.table import create_path_resolver
from service.cli.spreadsheet.cells import parse_list
from service.cli.spreadsheet.columns import Cells
from service.gallery.domain.fields import normalize_nfc

_URL_START = r"(?:https?:)?//"
_URL_SEPARATOR = re.compile(rf"[|;,\s]+(?={_URL_START})", re.IGNORECASE)  # a URL may hold commas
# Follows a product's code in the names of its other photos: AP-1003_2, AP-1003 (2), AP-1003-back.
_VIEW_SUFFIX = re.compile(
    r"[-_ ](\(?\d{1,2}\)?|(front|back|side|top|bottom|left|right|detail|main|alt)[-_]?\d{0,2})$"
)
_SERIAL_NUMBER = re.compile(r"\d{1,3}")  # too short to be a product's code


class ImageLookup:
    def __init__(self, scan: DirectoryScan, table_directory: Path) -> None:
        self._base_directories = [scan.root, table_directory, Path()]
        self._resolve_directory = cache(os.path.realpath)
        self._by_real_path, self._by_name, self._by_stem, self._by_product = (
            defaultdict[object, list[str]](list) for _ in range(4)
        )
        for path in scan.images:
            directory, name = self._split_real_path(f"{scan.root}/{path}")
            stem = name.rpartition(".")[0].casefold()
            self._by_real_path[directory, name].append(path)
            self._by_name[name].append(path)
            self._by_stem[stem].append(path)
            if view := _VIEW_SUFFIX.search(stem):
                self._by_product[stem[: view.start()]].append(path)

    def match_column(self, cells: Cells, is_path_column: bool) -> dict[int, dict[str, list[str]]]:
        """Return, for each line, each name in its cell with the relative paths of its images."""
        names = {line: self._split_cell(cell.strip()) for line, cell in cells.items()}
        all_names = [name for line_names in names.values() for name in line_names]
        resolve_path = create_path_resolver(
            filter(has_image_suffix, all_names), self._base_directories
        )

        def find_images(name: str) -> list[str]:
            if not has_image_suffix(name):
                return self._find_by_stem(self._by_stem, name, is_path_column)
            paths = self._by_real_path.get(self._split_real_path(resolve_path(name)))
            same_name = self._by_name.get(normalize_nfc(name), [])
            return paths or (same_name if len(same_name) == 1 else [])

        paths = {name: find_images(name) for name in all_names}
        # A photo such as AP-1003_2.jpg belongs to AP-1003, unless another row names it exactly.
        exact_matches = {path for name_paths in paths.values() for path in name_paths}
        for name in paths:
            views = self._find_by_stem(self._by_product, name, is_path_column)
            paths[name] = paths[name] + [path for path in views if path not in exact_matches]
        return {line: {name: paths[name] for name in names[line]} for line in names}

    def _split_cell(self, cell: str) -> list[str]:
        """Return the names in a cell. A URL gives its file name, and is never fetched."""
        if re.match(_URL_START, cell, re.IGNORECASE):
            urls = (re.split("[?#]", url)[0] for url in _URL_SEPARATOR.split(cell.rstrip("|;,")))
            return [unquote(url.rpartition("/")[2]) for url in urls]
        parts, name = parse_list(cell) or [cell], normalize_nfc(re.split(r"[/\\]", cell)[-1])
        # A path may itself contain a separator, as "Smith, John/1.jpg" does.
        is_single_path = name in self._by_name and not any(map(has_image_suffix, parts[:-1]))
        is_single_stem = normalize_nfc(cell).casefold() in self._by_stem
        is_list = re.search(r"[|\n]", cell) or all(map(has_image_suffix, parts))
        return parts if is_list and not (is_single_path or is_single_stem) else [cell]

    def _find_by_stem(
        self, index: dict[object, list[str]], name: str, is_path_column: bool
    ) -> list[str]:
        """A product code may match in several directories, where a file name is ambiguous."""
        paths = index.get(normalize_nfc(name).casefold(), [])
        is_product_code = not (is_path_column or _SERIAL_NUMBER.fullmatch(name))
        directories = {path.rpartition("/")[0] for path in paths}
        return paths if is_product_code or len(directories) == 1 else []

    def _split_real_path(self, path: str) -> tuple[str, str]:
        directory, name = os.path.split(path)
        # macOS stores names in NFD.
        return normalize_nfc(self._resolve_directory(directory)), normalize_nfc(name)


def has_image_suffix(name: str) -> bool:
    return f".{name.rpartition('.')[2].lower()}" in IMAGE_SUFFIXES and "." in name
