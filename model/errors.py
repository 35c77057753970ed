"""Errors that are shown to users. Each message states the cause and the remedy."""


class ClipserveError(Exception):
    """An error that the user can correct. The command line prints it as one line."""


class InputError(ClipserveError):
    """An invalid image or text. `code` is a stable identifier; the message may change."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def without_traceback(self) -> "InputError":
        """Return a copy to store as a result. A traceback would retain the file and its pixels."""
        return type(self)(self.code, str(self))


class TooLargeError(InputError):
    """An input that exceeds a limit on bytes or pixels."""
