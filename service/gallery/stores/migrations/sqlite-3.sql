-- Format 3: sizes, dates, words, a trash, and the gallery's model. backfills.py fills them in.
ALTER TABLE gallery_items ADD width INTEGER;
ALTER TABLE gallery_items ADD height INTEGER;
ALTER TABLE gallery_items ADD bytes INTEGER;
ALTER TABLE gallery_items ADD words TEXT NOT NULL DEFAULT '';

CREATE VIRTUAL TABLE gallery_words USING fts5 (
    words, content = gallery_items, content_rowid = number,
    tokenize = ascii, detail = none, columnsize = 0
);
INSERT INTO gallery_words (gallery_words) VALUES ('rebuild');
CREATE TRIGGER words_added AFTER INSERT ON gallery_items BEGIN
    INSERT INTO gallery_words (rowid, words) VALUES (new.number, new.words);
END;
CREATE TRIGGER words_edited AFTER UPDATE ON gallery_items WHEN new.words != old.words BEGIN
    INSERT INTO gallery_words (gallery_words, rowid, words) VALUES ('delete', old.number, old.words);
    INSERT INTO gallery_words (rowid, words) VALUES (new.number, new.words);
END;
CREATE TRIGGER words_removed AFTER DELETE ON gallery_items BEGIN
    INSERT INTO gallery_words (gallery_words, rowid, words) VALUES ('delete', old.number, old.words);
END;

DROP TABLE gallery_fields;
CREATE TABLE gallery_fields (
    number INTEGER NOT NULL REFERENCES gallery_items ON DELETE CASCADE,
    key TEXT NOT NULL,
    place INTEGER NOT NULL,  -- the position in a list, from 1; 0 for a scalar
    as_text TEXT,
    as_number REAL,
    as_boolean INTEGER,
    as_date TEXT  -- of a text that is a date: its day, or its month if it names no day
);
CREATE INDEX gallery_fields_item ON gallery_fields (number, key);
CREATE INDEX gallery_fields_value
    ON gallery_fields (key, as_text, as_number, as_boolean, number, place);
CREATE INDEX gallery_fields_date ON gallery_fields (key, as_date, number) WHERE as_date NOTNULL;

CREATE TABLE gallery_trash (
    entry INTEGER PRIMARY KEY AUTOINCREMENT,
    number INTEGER NOT NULL UNIQUE,
    id TEXT NOT NULL,
    label TEXT,
    collection TEXT NOT NULL,
    name TEXT,
    metadata TEXT NOT NULL,
    width INTEGER,
    height INTEGER,
    bytes INTEGER,
    reason TEXT NOT NULL,
    trashed_at INTEGER NOT NULL,
    expires_at INTEGER,
    original BLOB NOT NULL  -- last, or a reader of the others would walk through its pages
);
CREATE INDEX gallery_trash_id ON gallery_trash (id);
CREATE INDEX gallery_trash_expiry ON gallery_trash (expires_at);

CREATE TABLE gallery_trash_fields (
    number INTEGER NOT NULL REFERENCES gallery_trash (number) ON DELETE CASCADE,
    key TEXT NOT NULL,
    place INTEGER NOT NULL,
    as_text TEXT,
    as_number REAL,
    as_boolean INTEGER,
    as_date TEXT
);
CREATE INDEX gallery_trash_fields_item ON gallery_trash_fields (number);

CREATE TABLE gallery_trash_vectors (
    number INTEGER NOT NULL REFERENCES gallery_trash (number) ON DELETE CASCADE,
    model TEXT NOT NULL,
    vector BLOB NOT NULL,
    UNIQUE (number, model)
);

ALTER TABLE gallery_files ADD captured TEXT;  -- the EXIF capture time, as written
ALTER TABLE gallery_files ADD trashed INTEGER REFERENCES gallery_trash (number) ON DELETE SET NULL;
CREATE INDEX gallery_files_trashed ON gallery_files (trashed) WHERE trashed NOTNULL;

CREATE TABLE gallery_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
