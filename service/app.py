"""The FastAPI application of one worker."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from model.runtime import Model
from model.utils.hardware import count_usable_cores
from service import __version__
from service.few_shot.service import FewShotService
from service.gallery.lifespan import open_gallery
from service.http.middleware import FixedPathMiddleware, RequestMiddleware
from service.http.responses import handle_routing_error
from service.inference.classifier import ClassificationService
from service.inference.embedder import Embedder
from service.inference.loading import load_configured_model
from service.inference.memory_budget import MemoryBudget
from service.inference.ocr import OcrService
from service.routes import (
    classify,
    collections,
    duplicates,
    embed,
    fields,
    gallery,
    openai,
    read,
    report,
    search,
    similar,
    status,
    sync,
    tag,
    transfer,
    trash,
    uploads,
    web,
)
from service.settings import Settings
from service.state import State

ROUTES = [
    classify,
    read,
    tag,
    report,
    search,
    similar,
    embed,
    uploads,
    gallery,
    fields,
    trash,
    sync,
    collections,
    duplicates,
    transfer,
    openai,
    status,
    web,
]

DESCRIPTION = """Classify images, embed images and texts, and search a gallery with either.

Send an image as the multipart field `file`, as the whole body, or as base64 in the JSON field
`image`. Options are query parameters, form fields or JSON fields."""


def create_app(
    settings: Settings,
    are_workers_ready: Callable[[], bool] = lambda: True,
    load_model: Callable[[Settings], Model] = load_configured_model,
) -> FastAPI:
    """The app's lifespan calls `load_model`."""
    state = State(settings, are_workers_ready)
    memory_budget = MemoryBudget()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        threads = settings.threads or count_usable_cores()
        model = load_model(settings)
        state.embedder = Embedder(model, settings, threads, memory_budget)
        if settings.warm_up:
            state.embedder.warm_up()
        state.classifier = ClassificationService(state.embedder)
        state.ocr = OcrService(model, state.embedder.decode_pool, settings, threads)
        async with open_gallery(settings, state.embedder) as state.gallery:
            state.few_shot = FewShotService(
                model, state.classifier, state.gallery, settings.max_texts
            )
            if settings.worker_memory:
                memory_budget.set_worker_memory(settings.worker_memory)
            yield

    app = FastAPIOffline(
        title="clipserve",
        version=__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None},  # otherwise /docs calls swagger.io
        telemetry=dict.fromkeys(["tracing", "metrics", "logs", "auto_configure"], False),
    )
    app.state = state  # type: ignore[assignment]
    routers = [module.router for module in ROUTES]
    for router in routers:
        app.include_router(router)
    app.add_exception_handler(HTTPException, handle_routing_error)
    # Each middleware wraps those added before it.
    app.add_middleware(FixedPathMiddleware, routers=routers)
    app.add_middleware(RequestMiddleware, settings=settings, memory_budget=memory_budget)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=sorted(settings.cors_origins),
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Model-Fingerprint", "X-Request-ID"],
        )
    if settings.api_key:
        _add_bearer_scheme_to_openapi(app)
    return app


def _add_bearer_scheme_to_openapi(app: FastAPI) -> None:
    generate_base_spec = app.openapi

    def generate_spec() -> dict[str, Any]:
        spec = generate_base_spec()
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return spec | {"security": [{"key": []}]}

    app.openapi = generate_spec  # type: ignore[method-assign]
