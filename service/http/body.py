"""Reads a request body, enforcing the size limits as it arrives."""

import asyncio
from collections.abc import Callable

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from model.errors import InputError
from service.errors import ApiError, make_too_large_error
from service.http.admission import Reservation

STALL_TIMEOUT_SECONDS = 5


class Body:
    def __init__(self, request: Request) -> None:
        self._receive = request.receive
        self.reservation: Reservation = request.scope["reservation"]
        self.content_type = b""
        self._declared_size, self._is_chunked = 0, False
        for name, value in request.scope["headers"]:
            if name == b"content-type":
                self.content_type = value
            elif name == b"content-length":
                self._declared_size = int(value)
            elif name == b"transfer-encoding":
                self._is_chunked = True
            elif name == b"content-encoding" and value.lower() not in (b"", b"identity"):
                raise make_compressed_body_error()

    @property
    def is_present(self) -> bool:
        return self._declared_size > 0 or self._is_chunked

    async def read(self, limit: int) -> bytes:
        chunks: list[bytes] = []
        await self.stream(chunks.append, limit)
        return b"".join(chunks)

    async def stream(self, write: Callable[[bytes], object], limit: int) -> None:
        if self._declared_size > limit:
            raise make_too_large_error("request body", limit)
        self.reservation.usage.check_capacity(self._declared_size)
        size, has_more = 0, True
        while has_more:
            message = await (self._receive_next_chunk() if size else self._receive())
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunk, has_more = message.get("body", b""), message.get("more_body", False)
            if (size := size + len(chunk)) > limit:
                raise make_too_large_error("request body", limit)
            self.reservation.add(len(chunk))
            write(chunk)

    async def _receive_next_chunk(self) -> Message:
        """Receive the next chunk. Under memory pressure, fail a stalled upload with a 408."""
        while True:
            try:
                async with asyncio.timeout(STALL_TIMEOUT_SECONDS):
                    return await self._receive()
            except TimeoutError:
                if self.reservation.usage.is_under_memory_pressure:
                    message = "The upload stalled while the server was busy. Send it again."
                    raise ApiError(408, "upload_too_slow", message) from None


def make_compressed_body_error() -> InputError:
    return InputError(
        "compressed_body",
        "The body is compressed. Send it uncompressed, with no Content-Encoding.",
    )
