"""Load a directory once, in batches, as an epoch of training on a large data set does.

python -m bench.embedding.training_loader MODEL DIRECTORY
"""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from model.data.listing import list_images
from model.runtime import find_model
from model.training.custom.loader import ImageLoader
from model.utils.batches import batched


def main(model_directory, image_directory):
    preprocessing = find_model(model_directory).config.preprocessing
    with closing(ImageLoader(preprocessing, use_processes=True, cache=False)) as loader:
        for references in batched(list_images(Path(image_directory)).references, 64):
            np.stack(loader.load(references))


if __name__ == "__main__":
    main(*sys.argv[1:])
