"""Python runs this first in each benchmark process. It makes the engine return immediately."""

import os

import numpy as np

from model.engines.openvino.engine import OpenVinoEngine

DIMENSION = int(os.environ["STUB_ENGINE_DIMENSION"])


def return_constant_vectors(self, pixels):
    return np.full((len(pixels), DIMENSION), DIMENSION**-0.5, np.float32)


OpenVinoEngine.encode_images = return_constant_vectors
