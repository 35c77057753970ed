"""Measures zero-shot accuracy on eight kinds of produce, with labels in each language.

    python -m bench.languages DIRECTORY MODEL...

DIRECTORY has a subdirectory of photos for each English name below, as the Grocery Store Dataset
does. The other names are model-translated.
"""

import argparse
from pathlib import Path

import numpy as np

from model.data.files import list_image_files
from model.images.decode import open_image
from model.runtime import load_model
from model.utils.batches import encode_in_batches

PHOTOS_PER_CLASS = 20
NAMES = {
    "English": "apple banana kiwi melon orange pear potato tomato",
    "Spanish": "manzana plátano kiwi melón naranja pera patata tomate",
    "German": "Apfel Banane Kiwi Melone Orange Birne Kartoffel Tomate",
    "Russian": "яблоко банан киви дыня апельсин груша картофель помидор",
    "Arabic": "تفاح موز كيوي شمام برتقال كمثرى بطاطس طماطم",
    "Chinese": "苹果 香蕉 猕猴桃 甜瓜 橙子 梨 土豆 西红柿",
    "Japanese": "りんご バナナ キウイ メロン オレンジ 洋梨 じゃがいも トマト",
}


def measure_accuracies(source, directory):
    model, classes = load_model(source), NAMES["English"].split()
    photos = [list_image_files(directory / name.title())[:PHOTOS_PER_CLASS] for name in classes]
    true_classes = np.repeat(range(len(classes)), list(map(len, photos)))
    pixels = (
        model.preprocess_image(open_image(file.read_bytes()))
        for class_files in photos
        for file in class_files
    )
    images = encode_in_batches(model.encode_images, pixels)
    for names in NAMES.values():
        texts, _ = model.encode_texts(names.split())
        yield np.mean((images @ texts.T).argmax(1) == true_classes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    print("| Model |", " | ".join(NAMES), "|")
    for source in arguments.models:
        cells = [f"{accuracy:.0%}" for accuracy in measure_accuracies(source, arguments.directory)]
        print(f"| {source} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
