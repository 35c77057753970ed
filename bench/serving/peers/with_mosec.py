import os

import mosec
import orjson

from bench.serving.peers import BATCH, PORT, TASK, WAIT_MS, WORKERS


class Embedder(mosec.Worker):
    def __init__(self):
        from bench.serving.peers.pipeline import Pipeline

        super().__init__()
        self.pipeline = Pipeline()

    def deserialize(self, data):
        return self.pipeline.preprocess(orjson.loads(data)["text"][0] if TASK == "texts" else data)

    def forward(self, data):
        return self.pipeline.infer(data) if BATCH > 1 else self.pipeline.infer([data])[0]

    def serialize(self, data):
        return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)


if __name__ == "__main__":
    os.environ.update(
        MOSEC_ADDRESS="127.0.0.1",
        MOSEC_PORT=str(PORT),
        MOSEC_TIMEOUT="120000",
        MOSEC_LOG_LEVEL="error",
    )
    server = mosec.Server()
    server.append_worker(
        Embedder,
        num=WORKERS,
        max_batch_size=BATCH,
        max_wait_time=WAIT_MS,
        route="/json" if TASK == "texts" else "/raw",
    )
    server.run()
