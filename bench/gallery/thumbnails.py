"""The time to load a page of thumbnails, with six concurrent requests as from a browser."""

import time
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from tests.service.serving import serve
from tests.tiny import encode_image

PHOTO_COUNT = 60
PAUSE_SECONDS = 10


def measure_thumbnails(inputs, _):
    images = [Image.open(path).resize((4000, 3000)) for path in inputs.list_paths("flickr")[:6]]
    photos = [("file", encode_image(image, "JPEG", quality=92)) for image in images]
    for pause in (0, PAUSE_SECONDS):
        with serve() as server, ThreadPoolExecutor(6) as threads:
            for _ in range(PHOTO_COUNT // len(photos)):
                server.client.post("/gallery/batch", files=photos).raise_for_status()
            time.sleep(pause)
            start = time.perf_counter()
            urls = [item["url"] for item in server.client.get("/gallery").json()["items"]]
            assert (
                sum(response.is_success for response in threads.map(server.client.get, urls))
                == PHOTO_COUNT
            )
            print(f"{pause} s after the last add: {time.perf_counter() - start:.2f} s")
