"""Format the summary of a pass."""

from collections import Counter
from collections.abc import Iterator

from service.cli.output import format_count
from service.cli.sync.disk import MissingReason
from service.cli.sync.run import SyncOptions, SyncSummary

CHANGE_OUTCOMES = ("added", "changed", "adopted", "moved", "restored", "updated")
HEIC_SUFFIXES = (".heic", ".heif", ".hif")
_HINTS = {
    MissingReason.EMPTY_DIRECTORY: " If it is not a mount point, delete the directory itself."
}


def format_summary(summary: SyncSummary, options: SyncOptions) -> Iterator[str]:
    counts = Counter[str](summary.outcomes.values())
    indexed = {name: counts[name] for name in (*CHANGE_OUTCOMES, "unchanged") if counts[name]}
    details = ", ".join(f"{count:,} {name}" for name, count in indexed.items())
    images = format_count(sum(indexed.values()), "image")
    total = f"Indexed {images}, skipped {counts['skipped']:,}"
    yield f"{total}: {details}." if details else f"{total}."
    if counts["added"] and not options.keep_originals:
        yield (
            "The gallery keeps a copy of about 1,024 px of each, so it is no backup of your files. "
            "--keep-originals stores the complete files."
        )
        if any(path.lower().endswith(HEIC_SUFFIXES) for path in summary.outcomes):
            yield "A HEIC is stored at full size until `clipserve serve` reduces it."
    if counts["added"]:
        yield "Search with `clipserve search WORDS`."
    if counts["deleted"]:
        files = format_count(counts["deleted"], "file")
        yield f"Skipped {files} deleted from the gallery. --restore adds them."
    if summary.replaced_count:
        items = format_count(summary.replaced_count, "item")
        yield f"Replaced by other files: {items}, now in the trash."
    for reason, count in summary.missing.items():
        files = format_count(count, "file")
        if reason is not MissingReason.DELETED:
            yield f"Kept the items of {files} {reason.value}.{_HINTS.get(reason, '')}"
        elif options.prune:
            yield f"Deleted from disk: {files}. Moved {summary.pruned_count:,} to the trash."
        else:
            yield f"Deleted from disk: {files}. --prune moves their items to the trash."
