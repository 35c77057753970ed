-- Format 2: names, metadata, folders, and a log of changed items.
ALTER TABLE gallery_items ADD name text, ADD metadata text NOT NULL DEFAULT '{}';

CREATE TABLE gallery_fields (
    number bigint NOT NULL REFERENCES gallery_items ON DELETE CASCADE,
    key text NOT NULL,
    as_text text COLLATE "C",  -- orders by code point, as SQLite does
    as_number double precision,
    as_boolean boolean
);
CREATE INDEX ON gallery_fields (number);
CREATE INDEX ON gallery_fields (key, as_number);  -- a text may be too long for an index

CREATE TABLE gallery_thumbnails (
    number bigint PRIMARY KEY REFERENCES gallery_items ON DELETE CASCADE,
    thumbnail bytea NOT NULL
);
INSERT INTO gallery_thumbnails
    SELECT number, thumbnail FROM gallery_images WHERE thumbnail IS NOT NULL;
ALTER TABLE gallery_images DROP thumbnail;

CREATE TABLE gallery_sketches (
    number bigint PRIMARY KEY REFERENCES gallery_items ON DELETE CASCADE,
    sketch bytea NOT NULL
);

CREATE TABLE gallery_folders (
    folder bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    collection text NOT NULL,
    machine text NOT NULL,
    root text NOT NULL
);
CREATE TABLE gallery_files (
    file bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    folder bigint NOT NULL REFERENCES gallery_folders,
    number bigint REFERENCES gallery_items ON DELETE SET NULL,
    path text NOT NULL,
    size bigint NOT NULL,
    stamp text NOT NULL,
    digest text NOT NULL,
    mount text NOT NULL,
    label text,
    fields text NOT NULL,
    original integer NOT NULL
);
CREATE INDEX ON gallery_files (folder, file);
CREATE INDEX ON gallery_files (number);
CREATE INDEX ON gallery_files (digest);

CREATE TABLE gallery_changes (revision bigint PRIMARY KEY, number bigint NOT NULL);

-- Runs at commit and locks the same row first, so writers wait only briefly and never deadlock,
-- and revisions are numbered in the order of their commits.
CREATE OR REPLACE FUNCTION gallery_count() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off  -- a plan made while the log was short would scan it for every row
AS $$
DECLARE
    latest bigint;
BEGIN
    PERFORM FROM gallery_counts WHERE model = '' FOR UPDATE;
    IF TG_OP <> 'UPDATE' THEN
        UPDATE gallery_counts SET count = count + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END
            WHERE model = TG_ARGV[0];
    END IF;
    latest := coalesce((SELECT max(revision) FROM gallery_changes), 0) + 1;
    INSERT INTO gallery_changes VALUES (latest, coalesce(NEW.number, OLD.number));
    IF latest % 1000 = 0 THEN
        DELETE FROM gallery_changes WHERE revision <= latest - 100000;
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER edited AFTER UPDATE ON gallery_items
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gallery_count('');
