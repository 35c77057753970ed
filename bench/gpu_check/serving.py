"""The steps that start the real server."""

import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image

from model.artifact.loading import load_artifact
from model.artifact.samples import read_samples
from model.engines import parity
from model.images.decode import open_image
from model.runtime import load_model
from model.utils.device_transfers import to_host
from model.utils.hardware import choose_devices
from model.utils.subprocesses import call_in_subprocess
from service.server.worker_plan import estimate_gpu_bytes
from tests.digits import load_sample_digits
from tests.service.serving import serve, wait_until
from tests.tiny import encode_image
from weights import DIGITS

DEFAULT_WORKERS = ""  # an empty variable counts as unset
MAX_BUSY_FRACTION = 0.5  # of a core, while the GPU runs


def check_default_server(context):
    engine = "torch" if context.rehearsal else "cuda-graphs"
    return _compare_with_cpu(context, engine)


def check_eager_server_with_device_search(context):
    return _compare_with_cpu(context, "torch", engine="torch", search_engine="torch")


def check_reload(context):
    """Check that a new worker fits beside the old ones, and compare its memory with the plan."""
    with serve(model=context.vit, device=context.device, workers=DEFAULT_WORKERS) as server:
        workers = get_worker_count(server)
        free = sum(device.free_bytes for device in choose_devices(context.device))
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "Reload" in server.log)
        assert "Reloaded" in server.log, server.log
    bytes_per_worker = (context.free_bytes - free) / workers
    planned = estimate_gpu_bytes(load_artifact(context.vit).weights_bytes)
    return f"{workers} x {bytes_per_worker / 2**30:.2f} GiB (planned: {planned / 2**30:.2f} GiB)"


def check_blocking_wait(context):
    busy_fraction = call_in_subprocess(f"{__name__}:measure_busy_fraction", context.devices[0])
    assert context.rehearsal or busy_fraction < MAX_BUSY_FRACTION, (
        f"waiting takes {busy_fraction:.0%} of a core"
    )
    return f"{busy_fraction:.0%} of a core while it waits"


def measure_busy_fraction(device):
    """Return the fraction of a core that a thread uses while it waits for matrix products."""
    matrix = torch.rand((64, 64) if device == "cpu" else (8192, 8192), device=device)
    to_host((matrix @ matrix)[0])  # sets up cuBLAS and the pinned memory
    busy, start_time = time.thread_time(), time.monotonic()
    for _ in range(20):
        to_host((matrix @ matrix)[0])
    return (time.thread_time() - busy) / (time.monotonic() - start_time)


def make_digit_files(count):
    return [encode_image(Image.fromarray(image)) for image in load_sample_digits()[0][:count]]


def get_worker_count(server):
    return int(re.search(r" with (\d+) worker", server.log)[1])


def _compare_with_cpu(context, expected_engine, **settings):
    cpu, files = load_model(device="cpu", engine="torch"), make_digit_files(32)
    images = cpu.encode_images([cpu.preprocess_image(open_image(file)) for file in files])
    texts = cpu.encode_texts(parity.PARITY_TEXTS)[0]
    best = (images @ cpu.encode_texts(cpu.config.labels)[0].T).argmax(1)
    gallery = np.stack([sample.vector for sample in read_samples(DIGITS)])
    top_five = -np.sort(-images @ gallery.T)[:, :5]

    settings |= {"device": context.device, "workers": DEFAULT_WORKERS}
    with serve(**settings) as server, ThreadPoolExecutor(16) as pool:

        def post(path, **body):
            response = server.client.post(path, **body)
            assert response.status_code == 200, f"{server.log}\n{path}: {response.text}"
            return response.json()

        def post_all(path):  # concurrently, so that batches of several sizes form
            return list(pool.map(lambda file: post(path, content=file), files))

        wait_until(lambda: post("/similar", content=files[0])["results"])
        model_info = server.client.get("/model").json()
        assert model_info["device"] in context.devices, server.log
        assert model_info["engine"] == expected_engine, (
            f"{server.log}\nit ran {model_info['engine']}"
        )
        workers = get_worker_count(server)
        labels = [response["label"] for response in post_all("/classify")]
        scores = [
            [hit["similarity"] for hit in response["results"]] for response in post_all("/similar")
        ]
        embeddings = [response["embeddings"][0] for response in post_all("/embed")]
        embeddings += post("/embed", json={"text": parity.PARITY_TEXTS})["embeddings"]

    assert labels == [cpu.config.labels[index] for index in best], "/classify differs from the CPU"
    assert np.allclose(scores, top_five, rtol=0, atol=0.01), "/similar differs from the CPU"
    lowest = np.vecdot(embeddings, np.concatenate([images, texts])).min()
    assert lowest >= parity.MIN_MEAN_COSINE, f"/embed has a cosine of {lowest:.4f} to the CPU"
    running = f"{workers} x {model_info['engine']}, {model_info['precision']}"
    return f"{running}: lowest cosine to the CPU {lowest:.5f}"
