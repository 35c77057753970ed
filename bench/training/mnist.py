"""Time a complete command that trains on MNIST in fp32, and a baseline CNN.

python -m bench.training.mnist ROOT
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from model.data.mnist import load_mnist
from model.runtime import load_model
from model.utils.batches import encode_in_batches


def time_module(*arguments):
    start_time = time.monotonic()
    command = [sys.executable, "-m", *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.monotonic() - start_time, output


def measure_clipserve(root, epochs):
    with tempfile.TemporaryDirectory() as out:
        arguments = ("--data-root", root, "--out", out, "--epochs", epochs, "--precision", "fp32")
        seconds, _ = time_module("service", "train", *arguments)
        return seconds, measure_mnist_accuracy(out, root), read_loop_seconds(out)


def read_loop_seconds(directory):
    model_card = Path(directory, "README.md").read_text()
    return float(re.search(r"([\d.]+) s in the training loop", model_card)[1])


def measure_mnist_accuracy(directory, root):
    model = load_model(directory, device="cpu")
    images, digits = load_mnist(Path(root), train=False)
    pixels = (model.preprocess_image(Image.fromarray(image)) for image in images)
    vectors = encode_in_batches(model.encode_images, pixels)
    similarity = vectors @ model.encode_texts(model.config.labels)[0].T
    return (similarity.argmax(1) == digits).mean()


def measure_plain_cnn(root, epochs):
    seconds, output = time_module("bench.training.mnist_peer", root, epochs)
    return seconds, float(output)


def print_row(name, seconds, accuracy, loop_seconds=None):
    loop = f", {loop_seconds:.2f} s of it training" if loop_seconds else ""
    print(f"| {name} | {seconds:.1f} s{loop} | {accuracy:.2%} |", flush=True)


def main(root):
    print("| Trainer | Whole command | Test accuracy |\n|---|---|---|")
    for name, measure in {"clipserve": measure_clipserve, "plain CNN": measure_plain_cnn}.items():
        print_row(f"{name}, one epoch", *measure(root, 1))


if __name__ == "__main__":
    main(sys.argv[1])
