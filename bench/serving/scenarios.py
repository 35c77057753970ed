"""The benchmark scenarios: each server's requests, and each peer's initial settings."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench.serving.load import make_json_request, make_multipart_request, make_raw_request

SIGLIP = "google/siglip-base-patch16-224"
FASTAPI = ("FastAPI, torch", "FastAPI, exported")
MOSEC = ("mosec, torch", "mosec, exported")
PEER_PATHS = {make_raw_request: "/raw", make_multipart_request: "/multipart"}


def make_text_request(path, value):
    return make_json_request(path, text=[value])


def make_infinity_request(value):
    if isinstance(value, str):
        return make_json_request("/embeddings", model=SIGLIP, input=[value])
    uri = f"data:image/jpeg;base64,{base64.b64encode(value).decode()}"
    return make_json_request("/embeddings", model=SIGLIP, modality="image", input=[uri])


@dataclass
class Scenario:
    title: str
    inputs: str  # the attribute of BenchmarkInputs
    task: str
    path: str
    make_request: Callable = make_raw_request  # from a path and an input to a request
    peers: tuple[str, ...] = MOSEC
    connections: int = 64
    gallery_size: int = 0
    slow: bool = False
    model: str | None = None
    inexact_peers: tuple[str, ...] = ()  # peers that are timed although their responses differ
    engine_of: str | None = None  # an earlier scenario whose tuned engine this one takes

    @property
    def seconds(self):
        return 20 if self.model else 3 if self.slow else 2  # a slow CPU takes seconds per batch

    @property
    def by_latency(self):
        return self.connections == 1

    def make_request_factory(self, server):
        if server == "Infinity":
            return make_infinity_request
        path = self.path if server == "clipserve" else PEER_PATHS.get(self.make_request, "/json")
        return partial(self.make_request, path)

    def get_initial_settings(self, peer):
        if self.by_latency:
            return {"workers": 1, "threads": 1}
        if peer == "Infinity":
            return {"threads": 2, "batch": 4}
        if peer in FASTAPI:
            return {"workers": 2}
        if self.model and self.task == "texts":
            return {"workers": 2, "batch": 4, "wait_ms": 5}
        return {"workers": 2} | ({"batch": 1} if self.slow else {"batch": 32, "wait_ms": 2})


CLASSIFY, SIMILAR = ("classify", "/classify"), ("digits", "similar", "/similar")
LARGE = {"connections": 8, "slow": True, "model": SIGLIP, "peers": (*MOSEC, "Infinity")}

SCENARIOS = {
    "raw": Scenario("/classify, small PNGs", "digits", *CLASSIFY),
    "single": Scenario(
        "/classify, one connection", "digits", *CLASSIFY, make_raw_request, FASTAPI + MOSEC, 1
    ),
    "multipart": Scenario(
        "/classify, small PNGs as multipart",
        "digits",
        *CLASSIFY,
        make_multipart_request,
        FASTAPI,
        engine_of="single",
    ),
    "12mp": Scenario(
        "/classify, 12 MP JPEGs",
        "large_photos",
        *CLASSIFY,
        connections=16,
        slow=True,
        engine_of="raw",
    ),
    "similar-1k": Scenario("/similar, 1,000 items", *SIMILAR, gallery_size=1000, engine_of="raw"),
    "similar-100k": Scenario(
        "/similar, 100,000 items", *SIMILAR, gallery_size=100_000, engine_of="raw"
    ),
    "texts": Scenario("/embed, new texts", "phrases", "texts", "/embed", make_text_request),
    "siglip-photos": Scenario("SigLIP /embed, new photos", "photos", "images", "/embed", **LARGE),
    # Infinity pads a text to its batch's longest, and not to the 64 tokens that SigLIP needs.
    "siglip-texts": Scenario(
        "SigLIP /embed, new texts",
        "captions",
        "texts",
        "/embed",
        make_text_request,
        inexact_peers=("Infinity",),
        **LARGE,
    ),
}
