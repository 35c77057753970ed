-- Format 2: names, metadata, folders, compressed vectors, and a log of changed items.
ALTER TABLE gallery_items ADD name TEXT;
ALTER TABLE gallery_items ADD metadata TEXT NOT NULL DEFAULT '{}';

CREATE TABLE gallery_fields (
    number INTEGER NOT NULL REFERENCES gallery_items ON DELETE CASCADE,
    key TEXT NOT NULL,
    as_text TEXT,
    as_number REAL,
    as_boolean INTEGER
);
CREATE INDEX gallery_fields_item ON gallery_fields (number, key);
CREATE INDEX gallery_fields_value ON gallery_fields (key, as_text, as_number, as_boolean, number);

-- gallery_images.thumbnail is no longer used. Dropping it would rewrite every original.
CREATE TABLE gallery_thumbnails (
    number INTEGER PRIMARY KEY REFERENCES gallery_items ON DELETE CASCADE,
    thumbnail BLOB NOT NULL
);
INSERT INTO gallery_thumbnails
    SELECT number, thumbnail FROM gallery_images WHERE thumbnail IS NOT NULL;

CREATE TABLE gallery_sketches (
    number INTEGER PRIMARY KEY REFERENCES gallery_items ON DELETE CASCADE,
    sketch BLOB NOT NULL
);

CREATE TABLE gallery_quantizers (
    quantizer INTEGER PRIMARY KEY AUTOINCREMENT,
    model TEXT NOT NULL,
    trained_at_count INTEGER NOT NULL,
    trained_at_serial INTEGER NOT NULL,
    coded_to_serial INTEGER NOT NULL DEFAULT 0,
    parameters BLOB NOT NULL
);
CREATE TABLE gallery_codes (
    number INTEGER NOT NULL REFERENCES gallery_items ON DELETE CASCADE,
    quantizer INTEGER NOT NULL,
    code BLOB NOT NULL,
    PRIMARY KEY (number, quantizer)
) WITHOUT ROWID;

CREATE TABLE gallery_folders (
    folder INTEGER PRIMARY KEY AUTOINCREMENT,
    collection TEXT NOT NULL,
    machine TEXT NOT NULL,
    root TEXT NOT NULL
);
CREATE TABLE gallery_files (
    file INTEGER PRIMARY KEY AUTOINCREMENT,
    folder INTEGER NOT NULL REFERENCES gallery_folders,
    number INTEGER REFERENCES gallery_items ON DELETE SET NULL,
    path TEXT NOT NULL,
    size INTEGER NOT NULL,
    stamp TEXT NOT NULL,
    digest TEXT NOT NULL,
    mount TEXT NOT NULL,
    label TEXT,
    fields TEXT NOT NULL,
    original INTEGER NOT NULL
);
CREATE INDEX gallery_files_folder ON gallery_files (folder, file);
CREATE INDEX gallery_files_item ON gallery_files (number);
CREATE INDEX gallery_files_digest ON gallery_files (digest);

DROP TRIGGER vector_removed;
DROP TABLE gallery_removals;
CREATE TRIGGER vector_removed AFTER DELETE ON gallery_vectors BEGIN
    UPDATE gallery_counts SET count = count - 1 WHERE model = old.model;
END;

CREATE TABLE gallery_changes (revision INTEGER PRIMARY KEY, number INTEGER NOT NULL);
CREATE TRIGGER log_trimmed AFTER INSERT ON gallery_changes WHEN new.revision % 1000 = 0 BEGIN
    DELETE FROM gallery_changes WHERE revision <= new.revision - 100000;
END;
CREATE TRIGGER log_item_added AFTER INSERT ON gallery_items BEGIN
    INSERT INTO gallery_changes (number) VALUES (new.number);
END;
CREATE TRIGGER log_item_edited AFTER UPDATE ON gallery_items BEGIN
    INSERT INTO gallery_changes (number) VALUES (new.number);
END;
CREATE TRIGGER log_item_removed AFTER DELETE ON gallery_items BEGIN
    INSERT INTO gallery_changes (number) VALUES (old.number);
END;
CREATE TRIGGER log_vector_added AFTER INSERT ON gallery_vectors BEGIN
    INSERT INTO gallery_changes (number) VALUES (new.number);
END;
