-- Format 1. store.py describes the tables as they are after the last migration.
CREATE EXTENSION IF NOT EXISTS vector;

CREATE TABLE gallery_format (version integer NOT NULL);

CREATE TABLE gallery_items (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    label text,
    collection text NOT NULL
);
CREATE INDEX ON gallery_items (label, number);
CREATE INDEX ON gallery_items (collection, number);

CREATE TABLE gallery_images (
    number bigint PRIMARY KEY REFERENCES gallery_items ON DELETE CASCADE,
    thumbnail bytea,
    original bytea NOT NULL
);
ALTER TABLE gallery_images ALTER original SET STORAGE EXTERNAL;  -- images are compressed already

-- Each model has a partition, and an HNSW index of its dimension on that.
CREATE TABLE gallery_vectors (
    number bigint REFERENCES gallery_items ON DELETE CASCADE,
    model text,
    vector vector NOT NULL,
    PRIMARY KEY (number, model)
) PARTITION BY LIST (model);

CREATE TABLE gallery_counts (model text PRIMARY KEY, count bigint NOT NULL);
INSERT INTO gallery_counts VALUES ('', 0);

-- Runs at commit and takes the same row first, so writers wait only briefly and never deadlock.
CREATE FUNCTION gallery_count() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM gallery_counts WHERE model = '' FOR UPDATE;
    UPDATE gallery_counts SET count = count + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END
        WHERE model = TG_ARGV[0];
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER counted AFTER INSERT OR DELETE ON gallery_items
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gallery_count('');
