"""The location of an encoded image, in a file of its own or in a tar shard."""

import os
from typing import NamedTuple

from model.errors import InputError


class TarMember(NamedTuple):
    name: str
    offset: int  # of the content, in bytes from the start of the archive
    size: int


class ImageReference(NamedTuple):
    """Holds no file handle, so it can be pickled and shared between threads."""

    file: str
    texts: tuple[str, ...] = ()  # the image's captions, or its class names
    member: TarMember | None = None  # set if `file` is a tar shard

    @property
    def path(self) -> str:
        """The path to display. For a shard member it has the form `00000.tar/000001.jpg`."""
        return f"{self.file}/{self.member.name}" if self.member else self.file

    def read_bytes(self) -> bytes:
        """Return the encoded image, or raise InputError with the code `unreadable_file`."""
        try:
            with open(self.file, "rb") as stream:  # noqa: PTH123 (Path() costs as much as the read)
                if not self.member:
                    return stream.read()
                stream.seek(self.member.offset)
                # `read` allocates its whole argument, and a corrupt header can claim 64 GiB.
                content = stream.read(min(self.member.size, os.fstat(stream.fileno()).st_size))
        except (OSError, ValueError) as error:  # a path with a NUL is a ValueError
            raise InputError("unreadable_file", f"{getattr(error, 'strerror', error)}.") from error
        if len(content) < self.member.size:
            raise InputError("unreadable_file", "The shard is truncated inside this image.")
        return content
