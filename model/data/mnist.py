"""MNIST, through torchvision."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from model.errors import ClipserveError

CREDIT = "MNIST (LeCun, Cortes and Burges, from NIST; CC BY-SA 3.0)"


def load_mnist(root: Path, *, train: bool) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return images [n, 28, 28], white on black, and their labels."""
    from torchvision.datasets import MNIST  # slow to import
    from torchvision.datasets.utils import extract_archive

    raw = root.expanduser() / "MNIST" / "raw"
    archives = [raw / name for name, _ in MNIST.resources]
    try:
        for archive in archives:  # downloaded manually
            if archive.exists() and not archive.with_suffix("").exists():
                extract_archive(archive)
        data = MNIST(root, train=train, download=True)
    except (RuntimeError, OSError, EOFError, ValueError, AssertionError) as error:
        raise ClipserveError(
            f"Cannot download or read MNIST. Put {', '.join(file.name for file in archives)} "
            f"in {raw}, or point --data-root at a directory that contains MNIST/raw."
        ) from error
    return data.data.numpy(), data.targets.numpy()
