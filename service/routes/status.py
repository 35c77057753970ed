"""Status routes: probes, metrics, and descriptions of the model and the store."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field
from starlette.responses import Response

from service import metrics
from service.errors import ApiError
from service.http.endpoint import RequestContext, Router
from service.http.schemas import ModelId, NoOptions
from service.settings import Limits, normalize_model_source
from service.store_location import StoreLocation, locate_store
from weights import DIGITS

router = Router(tags=["status"])


class AnyOptions(BaseModel, extra="ignore"):
    """Ignores the query, since monitors add cache-busting parameters."""


class Health(BaseModel):
    status: Literal["ok"]


class ModelFacts(ModelId):
    device: str = Field(examples=["cpu"])
    engine: str = Field(examples=["openvino"])
    precision: str = Field(description="Of the image tower.", examples=["int8"])
    dim: int = Field(examples=[64])
    preprocessing: Literal["ink", "photo"]
    image_size: int = Field(description="The input's side length in pixels.", examples=[28])
    context_length: int = Field(description="The maximum tokens per text.", examples=[32])
    supports_photos: bool = Field(description="False for a model of handwriting.")
    labels: list[str] = Field(examples=[["0", "1"]])
    template: str = Field(examples=["{}"])
    limits: Limits
    read_only: bool = Field(description="Whether the caller's key cannot change the gallery.")


class StoreInfo(BaseModel):
    model: str = Field(description="The served model, as a value for `--model`.")
    required_model: str | None = Field(
        description="The gallery's model, if the default model is being served in its place."
    )
    machine: str | None = Field(description="The service's host name.")
    state_dir: str | None = Field(description="The directory of a SQLite gallery.")
    inode: str | None = Field(description="Of `state_dir`, as `device:inode`.")
    database: str | None = Field(description="A PostgreSQL connection string, with no password.")


@router.endpoint("GET", "/health", response_model=Health, operation_id="health")
async def check_health(context: RequestContext[AnyOptions]) -> dict[str, Any]:
    """Return 200 while every worker can run inference. No key is required."""
    if context.state.embedder.engine_is_dead or not context.state.are_workers_ready():
        raise ApiError(503, "worker_down", "A worker is starting or has died. See the log.")
    return {"status": "ok"}


@router.endpoint("GET", "/ready", response_model=Health, operation_id="ready")
async def check_readiness(context: RequestContext[AnyOptions]) -> dict[str, Any]:
    """As /health, and also require a reachable store and a finished backfill."""
    await check_health(context)
    try:
        if await context.state.gallery.is_ready():
            return {"status": "ok"}
        message = "A backfill is running: this model is still embedding the gallery's items."
    except ApiError:
        message = "The gallery's database is unreachable. See the log."
    raise ApiError(503, "not_ready", message, {"Retry-After": "2"})


@router.endpoint("GET", "/model", response_model=ModelFacts)
async def describe_model(context: RequestContext[NoOptions]) -> dict[str, Any]:
    """Describe the model, its inference engine, and the request limits."""
    model = context.state.embedder.model
    engine, config = model.engine, model.config
    return context.state.embedder.model_id | {
        "device": engine.device,
        "engine": engine.name,
        "precision": engine.precision,
        "dim": config.dim,
        "preprocessing": config.preprocessing.kind,
        "image_size": config.preprocessing.size,
        "context_length": config.tokenization.context_length,
        "supports_photos": model.supports_photos,
        "labels": config.labels,
        "template": config.template,
        "limits": context.state.settings.model_dump(mode="json", include=set(Limits.model_fields)),
        "read_only": not context.request.scope["may_write"],
    }


@router.endpoint("GET", "/store", response_model=StoreInfo)
async def describe_store(context: RequestContext[NoOptions]) -> dict[str, Any]:
    """Say where the gallery is stored and which model it requires. The read key gets no paths."""
    settings, gallery = context.state.settings, context.state.gallery
    # A model that was named to `serve` becomes the gallery's, so only the default can mismatch.
    gallery_model = None if settings.model else await gallery.call(gallery.store.get_default_model)
    models = {
        "model": normalize_model_source(settings.model or "digits"),
        "required_model": None if gallery_model in ("digits", str(DIGITS)) else gallery_model,
    }
    if context.request.scope["may_write"]:
        return models | locate_store(settings)._asdict()
    models = {key: source and _strip_directory(source) for key, source in models.items()}
    return models | dict.fromkeys(StoreLocation._fields)


@router.endpoint("GET", "/metrics", response_model="text/plain")
async def read_metrics(context: RequestContext[AnyOptions]) -> Response:
    """Return the Prometheus metrics, summed over the workers."""
    with suppress(ApiError):  # the other metrics matter most while the database is down
        metrics.GALLERY_SIZE.set(await context.state.gallery.count_items())
    return Response(metrics.render_metrics(), media_type=CONTENT_TYPE_LATEST)


def _strip_directory(model_source: str) -> str:
    path = Path(model_source)
    return path.name if path.is_absolute() else model_source
