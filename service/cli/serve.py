"""Serve a model over HTTP."""

import argparse
import os
import signal
import sys
import tempfile
from typing import TYPE_CHECKING

from service.cli.model_options import add_model_arguments

if TYPE_CHECKING:
    from model.artifact.config import ModelConfig
    from service.settings import Settings

EXAMPLES = """examples:
  clipserve serve
  clipserve serve --model google/siglip-base-patch16-224
  CLIPSERVE_API_KEY=secret clipserve serve --host 0.0.0.0

Every option is also a variable (--state-dir is CLIPSERVE_STATE_DIR).
docs/configuration.md has the others: keys, limits, PostgreSQL.
SIGHUP reloads the model, with no failed request."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", help="default: 8000; 0 selects a free port")
    parser.add_argument("--workers", help="processes (default: by device, model, cores and memory)")
    parser.add_argument("--threads", help="per worker (default: cores / workers)")
    parser.add_argument(
        "--state-dir", help="the gallery's directory (default: your user data directory)"
    )


def run(arguments: argparse.Namespace) -> None:
    pending_signals: list[int] = []  # SIGHUPs received during startup
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda signum, _: pending_signals.append(signum))
    with tempfile.TemporaryDirectory(
        prefix="clipserve-metrics-", ignore_cleanup_errors=True
    ) as metrics_directory:
        # Libraries read these as they are imported.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_directory
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already use every core
        from service.settings import read_settings

        flags = {name: value for name, value in vars(arguments).items() if name != "run"}
        _run_supervisor(read_settings(**flags), pending_signals)


def _run_supervisor(settings: "Settings", pending_signals: list[int]) -> None:
    from model.runtime import find_model
    from model.utils.hardware import choose_devices, count_usable_cores, get_usable_memory
    from service.logs import configure_logging
    from service.server.gallery_model import record_served_model
    from service.server.sockets import create_listeners, get_listener_url
    from service.server.supervisor import Supervisor
    from service.server.worker_plan import plan_workers

    configure_logging()
    needs_cpu = settings.device == "auto" and settings.engine == "openvino"
    devices = choose_devices("cpu" if needs_cpu else settings.device)
    # Fail on a busy port before downloading a model.
    create_listeners(settings.host, settings.port, 1)[0].close()
    artifact = find_model(settings.model)
    plan = plan_workers(
        devices, artifact.weights_bytes, count_usable_cores(), get_usable_memory(), settings
    )
    worker_settings = [
        settings.model_copy(
            update={"device": device, "threads": threads, "worker_memory": memory, **limits}
        )
        for device, threads, memory, limits in plan
    ]
    listeners = create_listeners(settings.host, settings.port, len(plan))
    url = get_listener_url(listeners[0])

    def print_banner(engine: str) -> None:
        record_served_model(settings)
        worker_count = "1 worker" if len(plan) == 1 else f"{len(plan)} workers"
        print(f"Serving {artifact.config.name} on {engine} with {worker_count} at {url}")
        print(*_format_usage_hints(url, artifact.config, settings), sep="\n", flush=True)
        if lowered := plan[0].limits:
            sizes = ", ".join(f"{name} {size.human_readable()}" for name, size in lowered.items())
            print(f"  Limits lowered to fit the memory: {sizes}", flush=True)
        if pending_signals:
            signal.raise_signal(pending_signals[0])

    Supervisor(artifact, worker_settings, listeners).run(print_banner)


def _format_usage_hints(url: str, config: "ModelConfig", settings: "Settings") -> list[str]:
    auth_header = ' -H "Authorization: Bearer $CLIPSERVE_API_KEY"' if settings.api_key else ""
    labels = "" if config.labels else " -F labels=cat -F labels=dog"
    lines = [
        f"  Web UI, docs:  {url}/  {url}/docs",
        f"  Try:           curl{auth_header} '{url}/embed?text=seven'",
        f"  With an image: curl{auth_header} -F file=@IMAGE{labels} {url}/classify",
    ]
    is_loopback = settings.host in ("127.0.0.1", "::1", "localhost")
    if not (is_loopback or settings.api_key or settings.open):
        lines.append("  Other machines are rejected until CLIPSERVE_API_KEY is set.")
    return lines
