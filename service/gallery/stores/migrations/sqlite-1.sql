-- Format 1. store.py describes the tables as they are after the last migration.
CREATE TABLE gallery_items (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    label TEXT,
    collection TEXT NOT NULL
);
CREATE INDEX gallery_items_label ON gallery_items (label);
CREATE INDEX gallery_items_collection ON gallery_items (collection);

CREATE TABLE gallery_images (
    number INTEGER PRIMARY KEY REFERENCES gallery_items ON DELETE CASCADE,
    thumbnail BLOB,  -- before the original, whose pages a reader would otherwise walk through
    original BLOB NOT NULL
);

CREATE TABLE gallery_vectors (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,  -- the insertion order
    number INTEGER NOT NULL REFERENCES gallery_items ON DELETE CASCADE,
    model TEXT NOT NULL,
    vector BLOB NOT NULL,  -- little-endian float32
    UNIQUE (number, model)
);

CREATE TABLE gallery_counts (model TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;

-- The most recently deleted vectors. A worker that is further behind reloads its index.
CREATE TABLE gallery_removals (removal INTEGER PRIMARY KEY, serial INTEGER NOT NULL);

CREATE TRIGGER item_added AFTER INSERT ON gallery_items BEGIN
    INSERT INTO gallery_counts VALUES ('', 1) ON CONFLICT (model) DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER item_removed AFTER DELETE ON gallery_items BEGIN
    UPDATE gallery_counts SET count = count - 1 WHERE model = '';
END;

CREATE TRIGGER vector_added AFTER INSERT ON gallery_vectors BEGIN
    INSERT INTO gallery_counts VALUES (new.model, 1)
        ON CONFLICT (model) DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER vector_removed AFTER DELETE ON gallery_vectors BEGIN
    UPDATE gallery_counts SET count = count - 1 WHERE model = old.model;
    INSERT INTO gallery_removals (serial) VALUES (old.serial);
    DELETE FROM gallery_removals WHERE removal <= last_insert_rowid() - 10000;
END;
