"""A property test of random operations on two roots.

No user edit is destroyed, set to expire or attached to a different image, unless the user asked
for that. No original is lost, and no file has two items.
"""

import random
import shutil
import threading
from collections import Counter
from contextlib import closing, suppress
from itertools import count

import pytest

from clipserve.transport import Transport
from model.images.decode import DEFAULT_LIMITS
from service.cli import main
from service.gallery.stores.factory import open_store
from service.gallery.transfer.exporting import export_gallery
from service.gallery.transfer.importing import import_gallery
from service.gallery.transfer.reader import ExportReader
from service.settings import Settings
from tests.service.cli.indexing import Library, add_xmp, make_exif_jpeg

PATHS = [f"{directory}/{index}.jpg" for directory in ("cats", "dogs") for index in range(3)]
WEIGHTS = {
    "run_index": 9,
    "kill_index": 2,
    "edit_field": 4,
    "edit_label": 4,
    "move_file": 3,
    "add_file": 2,
    "copy_file": 3,
    "restore_old_file": 1,
    "delete_file": 1,
    "edit_file": 3,
    "rewrite_metadata": 2,
    "replace_all_files": 1,
    "move_all_files": 1,
    "rename_root": 1,
    "trash_item": 1,
    "restore_item": 1,
    "merge_duplicates": 3,
    "export_collection": 2,
    "import_collection": 2,
}


class KilledError(BaseException):
    pass


class Simulation:
    """Each version of an image has a unique width, by which its items are recognized."""

    def __init__(self, library, store, seed):
        self.library, self.store, self.random = library, store, random.Random(seed)
        self.roots = [library.root / "a", library.root / "b"]
        self.counter = count(1)
        self.widths = {}  # by a file's bytes
        self.image_ids = {}  # by width
        self.edits = {}  # by the name of a field or a label: the id of the image that got it
        self.original_widths = set()
        self.removed_widths = set()  # of the items that the user has trashed or merged
        self.exports = []
        for root in self.roots:
            root.mkdir(parents=True)
            (root / "notes.txt").touch()

    def list_files(self):
        return sorted(file for root in self.roots for file in root.rglob("*.jpg"))

    def choose_file(self):
        return self.random.choice(self.list_files())

    def choose_path(self):
        file = self.random.choice(self.roots) / self.random.choice(PATHS)
        file.parent.mkdir(exist_ok=True)
        return file

    def choose_item(self, items):
        """The choice does not depend on the order of concurrent requests."""
        items = sorted(items, key=lambda item: (item["width"], sorted(item["metadata"].items())))
        return self.random.choice(items) if items else None

    def write_version(self, file, image_id=None):
        version = next(self.counter)
        image_id, width = image_id or version, 48 + version
        # A camera gives each image its own time, a scanner the same one, and a screenshot none.
        data = make_exif_jpeg(image_id, minute=[image_id, 0, None][image_id % 3], size=(width, 48))
        self.widths[data], self.image_ids[width] = width, image_id
        file.write_bytes(data)

    def add_file(self):
        self.write_version(self.choose_path())

    def edit_file(self):
        file = self.choose_file()
        self.write_version(file, self.image_ids[self.widths[file.read_bytes()]])

    def rewrite_metadata(self):
        file = self.choose_file()
        data = add_xmp(file.read_bytes(), f"<dc:title>{next(self.counter)}</dc:title>")
        self.widths[data] = self.widths[file.read_bytes()]
        file.write_bytes(data)

    def move_file(self):
        self.choose_file().replace(self.choose_path())

    def copy_file(self):
        with suppress(shutil.SameFileError):
            shutil.copy(self.choose_file(), self.choose_path())

    def restore_old_file(self):
        self.choose_path().write_bytes(self.random.choice(list(self.widths)))

    def delete_file(self):
        self.choose_file().unlink()

    def replace_all_files(self):
        for file in sorted(self.random.choice(self.roots).rglob("*.jpg")):
            self.write_version(file)

    def move_all_files(self):
        """Move the files as between two disks, which preserves no inode. The directories remain."""
        source, target = self.random.sample(self.roots, 2)
        for file in sorted(source.rglob("*.jpg")):
            (target / "moved").mkdir(exist_ok=True)
            shutil.copy(file, target / f"moved/{next(self.counter)}.jpg")
            file.unlink()

    def rename_root(self):
        root = self.roots.pop(self.random.randrange(2))
        self.roots.append(root.rename(root.with_name(f"root{next(self.counter)}")))

    def edit_field(self):
        if item := self.choose_item(self.library.list_all_items()):
            name = f"edit{next(self.counter)}"
            self.library.edit(item, metadata={name: True})
            self.edits[name] = self.image_ids[item["width"]]

    def edit_label(self):
        items = [item for item in self.library.list_all_items() if item["label"] not in self.edits]
        if item := self.choose_item(items):
            label = f"edit{next(self.counter)}"
            self.library.edit(item, label=label)
            self.edits[label] = self.image_ids[item["width"]]

    def trash_item(self):
        if item := self.choose_item(self.library.list_all_items()):
            self.library.delete(item, trash=True)
            self.removed_widths.add(item["width"])

    def restore_item(self):
        if entry := self.choose_item(self.library.list_trash()):
            self.library.restore(entry)

    def merge_duplicates(self):
        client = self.library.server.client
        response = client.get("/duplicates", params={"collection": self.library.collection})
        for group in response.json()["groups"]:
            group.remove(target := self.choose_item(group))
            request = {"keep": target["id"], "remove": [item["id"] for item in group]}
            client.post("/duplicates/keep", json=request).raise_for_status()
            self.removed_widths.update(item["width"] for item in group)
            self.original_widths -= self.removed_widths

    def export_collection(self):
        if self.library.list_all_items():
            self.exports.append(self.library.root / f"export{next(self.counter)}")
            export_gallery(self.store, self.exports[-1], [self.library.collection], full=True)

    def import_collection(self):
        if self.exports:
            live_items = self.library.list_all_items()
            trashed_ids = {entry["id"] for entry in self.library.list_trash()}
            import_gallery(
                self.store, ExportReader(self.random.choice(self.exports), DEFAULT_LIMITS)
            )
            items = self.library.list_all_items()
            assert all(item in items for item in live_items)
            assert all(item in live_items for item in items if item["id"] in trashed_ids)

    def run_index(self):
        root = self.random.choice(self.roots)
        options = [name for name in ("--prune", "--keep-originals") if self.random.random() < 0.5]
        if main(self.library.with_root(root).build_command(*options)) == 0:
            self.check_root(root, options)

    def kill_index(self):
        """Every request is atomic, so a kill is equivalent to stopping between two of them."""
        send, lock, remaining = Transport.send, threading.Lock(), [self.random.randint(3, 9)]

        def send_until_killed(*arguments, **options):
            with lock:
                remaining[0] -= 1
                if remaining[0] < 0:
                    raise KilledError
                return send(*arguments, **options)

        with pytest.MonkeyPatch.context() as patch, suppress(KilledError):
            patch.setattr(Transport, "send", send_until_killed)
            main(self.library.with_root(self.random.choice(self.roots)).build_command("--prune"))

    def check_root(self, root, options):
        items = [
            item for item in self.library.list_all_items() if item["metadata"]["root"] == str(root)
        ]
        versions = {(item["metadata"].get("path"), item["width"]) for item in items}
        path_counts = Counter(item["metadata"].get("path") for item in items)
        for file in root.rglob("*.jpg"):
            path, width = str(file.relative_to(root)), self.widths[file.read_bytes()]
            assert path_counts[path] <= 1
            if width not in self.removed_widths:
                assert (path, width) in versions
                if "--keep-originals" in options:
                    self.original_widths.add(width)

    def check_invariant(self):
        items = self.library.list_all_items() + self.library.list_trash()
        retained = [
            item for item in items if not item.get("expires_at") or item["reason"] == "deleted"
        ]
        assert self.original_widths <= {item["width"] for item in retained}
        assert self.edits.keys() <= {name for item in retained for name in self.get_edits(item)}
        for item in items:
            for name in self.get_edits(item):
                assert self.image_ids[item["width"]] == self.edits[name]

    def get_edits(self, item):
        return self.edits.keys() & {item["label"], *item["metadata"]}


@pytest.fixture
def store(gallery_server):
    with closing(open_store(Settings(**gallery_server.storage))) as store:
        yield store


@pytest.mark.parametrize("seed", range(4))
def test_no_edit_is_lost_or_misattributed(gallery_server, store, tmp_path, seed):
    library = Library(gallery_server, tmp_path.resolve(), f"seed {seed}")
    simulation = Simulation(library, store, seed)
    for operation in simulation.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=80):
        while len(simulation.list_files()) < 5:
            simulation.add_file()
        print(operation)  # shown if the test fails
        getattr(simulation, operation)()
        simulation.check_invariant()
    for item in library.list_all_items() + library.list_trash():
        assert library.get_stored_size(item) == (item["width"], 48)
