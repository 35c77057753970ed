"""Resize and crop with SIMD instructions, reproducing the output of Pillow's filters."""

from cykooz_resizer import CropBox, FilterType, ResizeAlg, ResizeOptions, Resizer
from PIL import Image

# Pillow's bicubic filter is the Catmull-Rom spline. Bilinear stays with Pillow: rounding alone
# moved a SigLIP 2 embedding to a cosine of 0.9989, below the 0.9995 that stored vectors need.
_SIMD_ALGORITHMS = {
    "bicubic": ResizeAlg.convolution(FilterType.catmull_rom),
    "lanczos": ResizeAlg.convolution(FilterType.lanczos3),
}


def resize_and_crop(
    image: Image.Image, size: tuple[int, int], box: tuple[int, int, int, int], filter_name: str
) -> Image.Image:
    """Return `image.resize(size, filter).crop(box)`, to within two levels in each channel.

    `image` has the mode L or RGB. Only the pixels inside `box` are computed.
    """
    algorithm = _SIMD_ALGORITHMS.get(filter_name)
    left, top, right, bottom = box
    if not algorithm or min(left, top, size[0] - right, size[1] - bottom) < 0:  # crop() pads
        return image.resize(size, Image.Resampling[filter_name.upper()]).crop(box)
    # Each pass rounds and clips to 8 bits, so the order of the passes must be Pillow's. The other
    # order changes pixels at sharp edges by 15 levels or more.
    is_vertical_first = image.height - size[1] > max(0, 2 * (image.width - size[0]))
    for axis in (1, 0) if is_vertical_first else (0, 1):
        image = _resample_axis(image, axis, size[axis], box[axis], box[axis + 2], algorithm)
    return image


def _resample_axis(
    image: Image.Image, axis: int, length: int, start: int, end: int, algorithm: ResizeAlg
) -> Image.Image:
    """Scale `axis` (0 is horizontal) to `length` pixels, and keep those from `start` to `end`."""
    offset = start * image.size[axis] / length
    extent = end * image.size[axis] / length - offset
    if axis == 0:
        source_box, size = CropBox(offset, 0, extent, image.height), (end - start, image.height)
    else:
        source_box, size = CropBox(0, offset, image.width, extent), (image.width, end - start)
    output = Image.new(image.mode, size, None)
    # A Resizer has internal buffers, so threads cannot share one. Creating it takes a microsecond.
    Resizer().resize_pil(image, output, ResizeOptions(algorithm, crop_box=source_box))
    return output
