"""A baseline CNN classifier for MNIST. It prints its test accuracy.

python -m bench.training.mnist_peer ROOT EPOCHS
"""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

from model.data.mnist import load_mnist

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SIZE, LEARNING_RATE = 128, 1e-2


def load_tensors(root, train):
    images, digits = (torch.tensor(array, device=DEVICE) for array in load_mnist(root, train=train))
    return (images[:, None] / 255).contiguous(memory_format=torch.channels_last), digits


def create_block(inputs, outputs):
    return nn.Conv2d(inputs, outputs, 3, 1, 1), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()


def train_cnn(images, digits, epochs):
    """Train a small classifier with batch normalisation and a one-cycle schedule, in fp32."""
    layers = (
        *create_block(1, 16),
        *create_block(16, 32),
        *create_block(32, 64),
        nn.Flatten(),
        nn.Linear(576, 10),
    )
    network = nn.Sequential(*layers).to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    batches = [
        rows for _ in range(epochs) for rows in torch.randperm(len(images)).split(BATCH_SIZE)
    ]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, len(batches))
    for rows in batches:
        optimizer.zero_grad()
        F.cross_entropy(network(images[rows]), digits[rows]).backward()
        optimizer.step()
        schedule.step()
    return network.eval()


if __name__ == "__main__":
    root, epochs = Path(sys.argv[1]), int(sys.argv[2])
    torch.manual_seed(0)
    network = train_cnn(*load_tensors(root, train=True), epochs)
    images, digits = load_tensors(root, train=False)
    with torch.no_grad():
        predicted = torch.cat([network(part).argmax(1) for part in images.split(500)])
    print((predicted == digits).float().mean().item())
