"""python -m bench.gpu_check DATA [--rehearse]"""

import argparse
import os
import re
import runpy
import shutil
import signal
import sys
import tempfile
import time
import traceback
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SITECUSTOMIZE_DIRECTORY = Path(__file__).resolve().with_name("bare")
STEP_TIMEOUT_SECONDS = 300  # a rehearsal is limited only by each command's timeout
# By import name. docs/gpu.md has the names to install.
REQUIRED_MODULES = (
    *("cachetools", "cv2", "fastapi", "fastapi_offline", "filelock", "httptools", "httpx"),
    *("matplotlib", "numpy", "orjson", "PIL", "pillow_heif", "platformdirs", "prometheus_client"),
    *("psutil", "pydantic", "pydantic_settings", "pytest", "python_multipart", "safetensors"),
    *("sentencepiece", "tokenizers", "torch", "torchvision", "tqdm", "transformers", "uvicorn"),
    *(
        "annotated_types",
        "cykooz_resizer",
        "regex",
        "dotenv",
        "opentelemetry",
        "starlette",
        "typing_inspection",
    ),
    *("mosec", "defspec", "msgspec"),
)


class StepTimeout(BaseException):
    """Derives from BaseException, so that a step's `except Exception` cannot swallow it."""


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.gpu_check")
    parser.add_argument("data", nargs="?", type=Path, help="the directory that contains MNIST/raw")
    parser.add_argument("--rehearse", action="store_true", help="the same steps, briefly, on a CPU")
    parser.add_argument("--only", default="", metavar="REGEX", help="the steps whose name matches")
    arguments = parser.parse_args()
    if not (arguments.data or arguments.rehearse):
        parser.error("name the directory that contains MNIST/raw, or add --rehearse")
    missing = [name for name in REQUIRED_MODULES if not find_spec(name)]
    if not shutil.which("wrk"):
        missing.append("wrk")
    if missing:
        sys.exit(f"Cannot find {', '.join(missing)}. docs/gpu.md lists the packages to install.")

    data = arguments.data and arguments.data.resolve()
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as directory:
        isolate_environment(Path(directory))
        from bench.gpu_check.context import CheckContext
        from bench.gpu_check.steps import STEPS
        from model.errors import ClipserveError

        steps = {name: step for name, step in STEPS.items() if re.search(arguments.only, name)}
        if not steps:
            parser.error(f"the steps are: {'; '.join(STEPS)}")
        try:
            context = CheckContext(Path(directory), data, arguments.rehearse)
        except ClipserveError as error:
            sys.exit(f"The check cannot start. {error}")
        rows = [run_step(name, step, context) for name, step in steps.items()]
    print(f"\n{context.description}\n\n| Step | Result | Time | Details |\n|---|---|---|---|")
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")
    return 0 if all(result == "passed" for _, result, _, _ in rows) else 1


def isolate_environment(directory):
    """Make this process and its children see no settings, cache, network or optional packages."""
    for name in [name for name in os.environ if name.startswith("CLIPSERVE_")]:
        del os.environ[name]
    paths = [
        SITECUSTOMIZE_DIRECTORY,
        ROOT,
        *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)),
    ]
    os.environ |= {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths)),
        "CLIPSERVE_CACHE_DIR": str(directory / "cache"),
        "HF_HUB_OFFLINE": "1",
    }
    os.chdir(ROOT)
    runpy.run_path(SITECUSTOMIZE_DIRECTORY / "sitecustomize.py")


def run_step(name, step, context):
    """Run `step` and return its table row. A failure is printed and does not stop the check."""
    start_time = time.monotonic()

    def raise_timeout(*_):
        raise StepTimeout(f"stopped after {STEP_TIMEOUT_SECONDS} s")

    print(f"{name} ...", flush=True)
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(0 if context.rehearsal else STEP_TIMEOUT_SECONDS)
    try:
        result, details = "passed", step(context)
    except (Exception, StepTimeout) as error:
        traceback.print_exc()
        result, details = "FAILED", (str(error).strip() or repr(error)).splitlines()[-1][:200]
    finally:
        signal.alarm(0)
    print(f"  {result}: {details}", flush=True)
    return name, result, f"{time.monotonic() - start_time:.0f} s", details


if __name__ == "__main__":
    sys.exit(main())
