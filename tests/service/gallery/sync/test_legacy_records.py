"""Records from release 0.3.0, which have no pixel digest and no embedded fields."""

from tests.service.cli.indexing import Library, add_xmp, make_exif_jpeg


def test_next_index_completes_the_records_and_adds_no_deleted_image(server, store, tmp_path):
    files = {"live.jpg": add_xmp(make_exif_jpeg(1, 1), "<dc:title>Rome</dc:title>")}
    files |= {"rated.jpg": make_exif_jpeg(2, None), "replaced.jpg": make_exif_jpeg(3, None)}
    library = Library(server, tmp_path / "photos", "default").write(files)
    items = library.index()
    for path in "rated.jpg", "replaced.jpg":
        library.delete(items[path])
    with store.begin_write() as db:
        db.execute("UPDATE gallery_files SET pixel_digest = '', embedded_fields = NULL")
        db.execute("UPDATE gallery_files SET fields = '{}' WHERE number IS NOT NULL")
    library.edit(items["live.jpg"], metadata={"title": None, "taken": None})
    library.write({"rated.jpg": add_xmp(files["rated.jpg"], "<xmp:Rating>5</xmp:Rating>")})
    assert library.index() == {"live.jpg": items["live.jpg"]}
    library.write({"replaced.jpg": make_exif_jpeg(4, None)})
    assert set(library.index()) == {"live.jpg", "replaced.jpg"}
