"""Host-to-device and device-to-host copies that do not busy-wait."""

import numpy as np
import torch
from torch import Tensor

from model.utils.numerics import Vectors


def to_device(values: object, device: torch.device | str) -> Tensor:
    """Copy `values` to `device` asynchronously, which is guaranteed only from pinned memory."""
    if isinstance(values, np.ndarray):
        values = np.require(values, requirements=["CONTIGUOUS", "WRITEABLE"])  # as torch needs
    tensor = torch.as_tensor(values)
    if torch.device(device).type == "cuda" and tensor.is_cpu:
        tensor = tensor.contiguous().pin_memory()
    return tensor.to(device, non_blocking=True)


def to_host(tensor: Tensor) -> Vectors:
    """Copy `tensor` to an array. This thread sleeps meanwhile, where `.cpu()` would spin."""
    host_tensor = tensor.to("cpu", non_blocking=True)
    if not tensor.is_cpu:
        copy_event = torch.cuda.Event(blocking=True)  # torch.Event ignores `blocking`
        copy_event.record(torch.cuda.current_stream(tensor.device))
        copy_event.synchronize()
    return host_tensor.numpy().copy()  # the copy frees the pinned memory for the next batch
