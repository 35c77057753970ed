-- Format 4: new index terms, which backfills.py writes, and more of each indexed file's identity.
CREATE INDEX gallery_items_bytes ON gallery_items (bytes, collection);  -- finds identical uploads

-- A hash of the pixel data without the metadata, or '' if unknown.
ALTER TABLE gallery_files ADD pixel_digest TEXT NOT NULL DEFAULT '';
-- JSON of the fields read from the file itself, or NULL if an older release indexed it.
ALTER TABLE gallery_files ADD embedded_fields TEXT;
