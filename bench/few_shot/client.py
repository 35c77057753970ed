"""The HTTP requests that the benchmarks make."""

import uuid

import numpy as np

from model.utils.batches import batched

UPLOAD_BATCH_SIZE = 200


class BenchmarkClient:
    def __init__(self, http):
        self.http, self._vectors = http, {}
        http.timeout = 3600

    def post(self, path, **request):
        return self.http.post(path, **request).raise_for_status().json()

    def create_collection(self, examples):
        """Add (file, label) pairs to a new collection. Return its name and the items' ids."""
        name, ids = uuid.uuid4().hex, []
        for batch in batched(examples, UPLOAD_BATCH_SIZE):
            files, labels = zip(*batch, strict=True)
            form = {"label": labels, "collection": name}
            results = self.post("/gallery/batch", files=_to_multipart(files), data=form)["results"]
            ids += [result["id"] for result in results]
        return name, ids

    def classify(self, files, **options):
        return [
            result
            for batch in batched(files, UPLOAD_BATCH_SIZE)
            for result in self.post("/classify/batch", files=_to_multipart(batch), data=options)[
                "results"
            ]
        ]

    def list_present_tags(self, file, **options):
        tags = self.post("/tag", files=_to_multipart([file]), data=options)["tags"]
        return {tag["label"] for tag in tags if tag["present"]}

    def embed(self, files):
        for batch in batched(
            (file for file in files if file not in self._vectors), UPLOAD_BATCH_SIZE
        ):
            vectors = self.post("/embed", files=_to_multipart(batch))["embeddings"]
            self._vectors.update(zip(batch, vectors, strict=True))
        return np.array([self._vectors[file] for file in files], np.float32)


def _to_multipart(files):
    return [("file", file.read_bytes()) for file in files]
