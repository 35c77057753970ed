"""Embed a directory with open_clip and a DataLoader, as clip-retrieval does.

python -m bench.embedding.open_clip_peer MODEL DIRECTORY OUTPUT.npy

Prints the images per second after the model is loaded.
"""

import sys
import time
from pathlib import Path

import numpy as np
import open_clip
import torch
from PIL import Image

BATCH_SIZE = 8


class PhotoDataset(torch.utils.data.Dataset):
    def __init__(self, directory, transform):
        self.paths, self.transform = sorted(directory.iterdir()), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]))


def main(model_name, directory, output_path):
    model, transform = open_clip.create_model_from_pretrained(model_name)
    dataset = PhotoDataset(Path(directory), transform)
    start_time = time.perf_counter()
    loader = torch.utils.data.DataLoader(dataset, BATCH_SIZE, num_workers=1)
    with torch.inference_mode():
        vectors = [model.eval().encode_image(batch, normalize=True).numpy() for batch in loader]
    np.save(output_path, np.concatenate(vectors))
    print(len(dataset) / (time.perf_counter() - start_time))


if __name__ == "__main__":
    main(*sys.argv[1:])
