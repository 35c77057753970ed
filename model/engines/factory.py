"""Selects and creates the engine for a device."""

from importlib.util import find_spec

from model.artifact.loading import ModelArtifact
from model.engines import Engine, EngineName, PrecisionName
from model.errors import ClipserveError
from model.utils.extras import require_packages


def create_engine(
    artifact: ModelArtifact,
    name: EngineName,
    device: str,
    threads: int,
    precision: PrecisionName = "auto",
    lazy_text: bool = False,
) -> Engine:
    if name == "auto" and device != "cpu":
        name = "cuda-graphs"
    elif name == "auto":
        name = "openvino" if find_spec("openvino") else "torch"
    force_fp32 = precision == "fp32"
    # Import lazily: each runtime is slow to import, and only one is needed.
    if name == "openvino":
        require_packages("openvino", purpose="The openvino engine")
        from model.engines.openvino.engine import OpenVinoEngine

        return OpenVinoEngine(artifact, threads, force_fp32, lazy_text)
    require_packages("torch", purpose=f"The {name} engine")
    if name == "cuda-graphs":
        if device == "cpu":
            raise ClipserveError("The cuda-graphs engine needs a GPU. Use --engine auto.")
        from model.engines.cuda_graphs import CudaGraphEngine

        return CudaGraphEngine(artifact, device, threads, force_fp32)
    from model.engines.torch import TorchEngine

    return TorchEngine(artifact, device, threads, force_fp32)
