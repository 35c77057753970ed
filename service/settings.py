"""The service's settings. Each is also an environment variable: `max_k` is CLIPSERVE_MAX_K."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from model.engines import EngineName, PrecisionName
from model.errors import ClipserveError
from model.images.decode import DEFAULT_LIMITS, ImageLimits

DEFAULT_PORT = 8000
SUB_PATH = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)


def _split_names(value: object) -> object:
    if isinstance(value, str):
        return [name.rstrip("/") for name in value.lower().replace(",", " ").split()]
    return value


def _ignore_kubernetes_port(value: object) -> object:
    """Kubernetes sets CLIPSERVE_PORT=tcp://IP:PORT wherever a Service is named clipserve."""
    return DEFAULT_PORT if str(value).startswith("tcp://") else value


def _normalize_sub_path(value: str) -> str:
    if not SUB_PATH.fullmatch(path := f"/{value.strip('/')}".rstrip("/")):
        raise ValueError("must be a path such as /clip")
    return path


def _get_default_jpeg_pixels(limits: dict[str, Any]) -> int:
    """An explicit `max_pixels` also applies to JPEGs."""
    is_default = limits["max_pixels"] == DEFAULT_LIMITS.max_pixels
    return DEFAULT_LIMITS.max_jpeg_pixels if is_default else int(limits["max_pixels"])


Names = Annotated[frozenset[str], NoDecode, BeforeValidator(_split_names)]
Bytes = Annotated[ByteSize, Field(gt=0)]


class Limits(BaseModel):
    """Limits on one request, and on a worker's concurrent requests."""

    max_file_bytes: Bytes = ByteSize(64 << 20)
    max_body_bytes: Bytes = ByteSize(256 << 20)
    max_pixels: PositiveInt = DEFAULT_LIMITS.max_pixels
    max_jpeg_pixels: PositiveInt = Field(default_factory=_get_default_jpeg_pixels)
    max_decode_bytes: Bytes = ByteSize(DEFAULT_LIMITS.max_decode_bytes)
    max_aspect_ratio: float = Field(DEFAULT_LIMITS.max_aspect_ratio, ge=1)
    max_files: PositiveInt = 256
    max_pages: PositiveInt = 100  # of a PDF or TIFF sent to /read
    max_texts: PositiveInt = 1024
    max_text_chars: PositiveInt = 10_000
    max_k: PositiveInt = 1000
    max_upload_seconds: PositiveFloat = 300
    max_requests_in_flight: PositiveInt = 256
    max_bytes_in_flight: Bytes = ByteSize(512 << 20)

    @property
    def max_json_bytes(self) -> int:
        """Parsed JSON takes up to four times the memory of its text."""
        return min(self.max_body_bytes, self.max_bytes_in_flight // 4)

    @property
    def max_response_bytes(self) -> int:
        return self.max_bytes_in_flight // 16

    @property
    def image_limits(self) -> ImageLimits:
        return ImageLimits(
            self.max_pixels, self.max_aspect_ratio, self.max_jpeg_pixels, self.max_decode_bytes
        )


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="CLIPSERVE_", env_ignore_empty=True, frozen=True)

    model: str | None = None
    device: str = "auto"
    engine: EngineName = "auto"
    precision: PrecisionName = "auto"
    host: str = "127.0.0.1"
    port: Annotated[int, BeforeValidator(_ignore_kubernetes_port)] = Field(
        DEFAULT_PORT, ge=0, le=65535
    )
    root_path: Annotated[str, AfterValidator(_normalize_sub_path)] = ""
    workers: PositiveInt | None = None
    threads: PositiveInt | None = None
    worker_memory: Bytes | None = None  # by default, an equal part of the machine or container
    access_log: bool = True
    warm_up: bool = True  # if false, a tower is loaded by its first request

    state_dir: Path = Field(default_factory=lambda: user_data_path("clipserve"))
    database_url: str | None = Field(None, repr=False)
    samples: bool = True  # serve the model's sample images as a read-only collection
    # Embed the items that have no vector from this model, create thumbnails and compress vectors.
    background_work: bool = True
    search_engine: Literal["numpy", "torch"] = "numpy"

    api_key: SecretStr | None = None
    read_key: SecretStr | None = None  # a second key, which cannot change the gallery
    open: bool = False  # accept other machines' requests without a key
    allowed_hosts: Names = frozenset()
    cors_origins: Names = frozenset()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if "*" in self.cors_origins and not self.api_key:
            raise ClipserveError(
                "CLIPSERVE_CORS_ORIGINS=* would let any site read and change the gallery. "
                "Name the origins, or set CLIPSERVE_API_KEY."
            )
        if self.read_key and self.api_key in (None, self.read_key):
            raise ClipserveError(
                "CLIPSERVE_READ_KEY requires CLIPSERVE_API_KEY to be set to a different value."
            )
        if self.max_body_bytes > self.max_bytes_in_flight:
            raise ClipserveError(
                f"CLIPSERVE_MAX_BODY_BYTES ({self.max_body_bytes:,}) must not exceed "
                f"CLIPSERVE_MAX_BYTES_IN_FLIGHT ({self.max_bytes_in_flight:,})."
            )
        return self


def normalize_model_source(source: str) -> str:
    """Make a model directory absolute, keeping symlinks. A Hugging Face id is unchanged."""
    path = Path(source).expanduser()
    return os.path.abspath(path) if path.is_dir() else source  # noqa: PTH100


def read_settings(**flags: Any) -> Settings:
    """Read the environment variables, overridden by the `flags` that are not None."""
    overrides = {name: value for name, value in flags.items() if value is not None}
    try:
        settings = Settings(**overrides)
    except ValidationError as error:
        detail = error.errors()[0]
        name = str(detail["loc"][0])
        source = f"--{name.replace('_', '-')}" if name in overrides else f"CLIPSERVE_{name.upper()}"
        raise ClipserveError(f"Bad {source}: {detail['msg']}.") from None
    if "state_dir" in overrides and settings.database_url:
        raise ClipserveError(
            "--state-dir and CLIPSERVE_DATABASE_URL name two different galleries. "
            "Omit the option, or unset the variable."
        )
    return settings
