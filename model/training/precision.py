"""Mixed precision, one path for every device. The weights stay fp32."""

import torch

from model.utils.hardware import configure_cuda

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Precision:
    def __init__(self, name: str, device: torch.device) -> None:
        configure_cuda()
        self.name = _select_fastest_precision(device) if name == "auto" else name
        self.device = device
        self.scaler = torch.GradScaler(device.type, enabled=self.name == "fp16")

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, DTYPES[self.name], enabled=self.name != "fp32")


def _select_fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
