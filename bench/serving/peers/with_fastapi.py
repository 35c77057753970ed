"""One request, one forward pass. Async handlers, which beat the thread pool at this size."""

from contextlib import asynccontextmanager

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response, UploadFile

from bench.serving.peers import PORT, WORKERS


@asynccontextmanager
async def lifespan(app):
    from bench.serving.peers.pipeline import Pipeline

    app.state.pipeline = Pipeline()
    yield


app = FastAPI(lifespan=lifespan)


def infer(payload):
    pipeline = app.state.pipeline
    (response,) = pipeline.infer([pipeline.preprocess(payload)])
    body = orjson.dumps(response, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")


@app.post("/raw")
async def handle_raw(request: Request):
    return infer(await request.body())


@app.post("/multipart")
async def handle_multipart(file: UploadFile):
    return infer(await file.read())


@app.post("/json")
async def embed(request: Request):
    return infer(orjson.loads(await request.body())["text"][0])


if __name__ == "__main__":
    uvicorn.run(
        f"{__spec__.name}:app",
        port=PORT,
        workers=WORKERS,
        log_level="warning",
        timeout_worker_healthcheck=600,
    )
