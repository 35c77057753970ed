"""Valid images, documents and tar shards, and random mutations of them."""

import random
import struct
import tarfile
import zlib
from io import BytesIO

from PIL import Image

from model.images.decode import FORMATS
from tests.documents import create_pdf, show_text
from tests.tiny import encode_image, make_random_png

ROUTES = ["/classify", "/embed", "/preview", "/classify/batch"]
TOKEN_PARTS = [*"0123456789", *"0019.,.,-+()%'/:$€ kK", "EUR", "000", "e9", "\N{EN DASH}"]


def make_valid_images():
    image = Image.open(BytesIO(make_random_png(0, (48, 40))))
    rotated_exif = Image.Exif()
    rotated_exif[274] = 6
    animation = {"save_all": True, "append_images": [image.rotate(180)]}
    return [
        *(encode_image(image, format) for format in FORMATS),
        *(encode_image(image.convert(mode)) for mode in ("1", "L", "LA", "P", "RGBA")),
        *(encode_image(image, format, **animation) for format in ("PNG", "GIF", "WEBP", "MPO")),
        *(
            encode_image(image, "TIFF", compression=kind)
            for kind in ("tiff_lzw", "jpeg", "packbits")
        ),
        *(encode_image(image.convert("L").convert(mode), "TIFF") for mode in ("F", "I", "I;16")),
        encode_image(image.convert("CMYK"), "JPEG"),
        encode_image(image.resize((400, 300)), "JPEG", progressive=True, exif=rotated_exif),
    ]


def make_valid_documents():
    def encode_two_pages(format, **options):
        first, second = (Image.open(BytesIO(make_random_png(seed, (48, 40)))) for seed in range(2))
        return encode_image(first, format, save_all=True, append_images=[second], **options)

    # With no dates, each run mutates the same bytes.
    return [encode_two_pages("PDF", creationDate=None, modDate=None), encode_two_pages("TIFF")]


def make_text_layer_pdf(tokens=("1,207.50", "EUR-45.00", "12/03/2024", "C-4471", "(8.00)")):
    """Return a table of `tokens`. It is uncompressed, so that mutations reach its operators."""
    cells = (
        show_text(10 + 200 * (index % 3), 780 - 20 * (index // 3), token, size=8)
        for index, token in enumerate(["Item", "Debit", "Credit", *tokens])
    )
    return create_pdf("".join(cells), size=(600, 800))


def generate_token_pdfs(count, seed=0):
    """Yield PDFs whose text layers have 100 random number-like tokens each."""
    rng = random.Random(seed)
    for _ in range(count):
        lengths = rng.choices([1, 2, 4, 6, 9, 30], k=100)
        yield make_text_layer_pdf("".join(rng.choices(TOKEN_PARTS, k=length)) for length in lengths)


def make_valid_shards():
    """Return a WebDataset shard in each tar format, with a name that needs an extended header."""
    files = {"0.png": make_random_png(0, (8, 8)), "0.txt": b"a caption"}
    files |= {f"{'directory/' * 12}{name}": content for name, content in files.items()}
    shards = []
    for tar_format in tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        with tarfile.open(fileobj=(buffer := BytesIO()), mode="w", format=tar_format) as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, BytesIO(content))
            size = buffer.tell() + tarfile.BLOCKSIZE  # without the padding, which is never read
        shards.append(buffer.getvalue()[:size])
    return shards


def generate_mutations(originals, count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        data = bytearray(rng.choice(originals))
        for _ in range(rng.choice([1, 1, 2, 8])):
            _mutate(data, rng, originals)
        yield _fix_png_checksums(data)


def _mutate(data, rng, originals):
    # Half of the time in the header, where the sizes and offsets are.
    offset = rng.randrange(min(len(data), rng.choice([200, len(data)])))
    match rng.randrange(6):
        case 0:
            data[offset] ^= 1 << rng.randrange(8)
        case 1:
            data[offset] = rng.randrange(256)
        case 2:
            data[offset : offset + 4] = rng.choice(
                [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"7777"]
            )
        case 3:
            del data[offset + 1 : rng.choice([offset + 9, len(data)])]
        case 4:
            data[offset:offset] = rng.randbytes(rng.randrange(1, 17))
        case 5:
            data[offset:] = rng.choice(originals)[-rng.randrange(1, 500) :]


def _fix_png_checksums(data):
    """Recompute PNG checksums, so that the decoder reaches the mutated bytes."""
    offset = 8
    while data.startswith(b"\x89PNG") and offset + 12 <= len(data):
        end = offset + 8 + int.from_bytes(data[offset : offset + 4])
        if end + 4 <= len(data):
            struct.pack_into(">I", data, end, zlib.crc32(data[offset + 4 : end]))
        offset = end + 4
    return bytes(data)
