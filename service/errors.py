"""The service's errors. Each is sent as `{error: {code, message}}` with an HTTP status."""

from model.errors import ClipserveError, InputError, TooLargeError


class ApiError(ClipserveError):
    """`code` is stable; the message names the cause and the remedy."""

    def __init__(
        self, status: int, code: str, message: str, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers


class OptionError(InputError):
    """Invalid input in the option named `option`."""

    def __init__(self, code: str, option: str | None, message: str) -> None:
        super().__init__(code, message)
        self.option = option


def make_out_of_memory_error() -> ApiError:
    return ApiError(503, "out_of_memory", "The server ran out of memory. Send less at once.")


def make_overloaded_error() -> ApiError:
    return ApiError(
        429, "overloaded", "The server is at capacity. Try again shortly.", {"Retry-After": "1"}
    )


def make_too_large_error(subject: str, limit: int) -> TooLargeError:
    return TooLargeError(
        "too_large", f"The {subject} is over the limit of {limit:,} bytes. Send a smaller one."
    )


def make_too_many_files_error(limit: int) -> TooLargeError:
    return TooLargeError(
        "too_many_files", f"The request has more than {limit:,} images. Send fewer at once."
    )


def make_too_many_texts_error(limit: int) -> InputError:
    return InputError(
        "too_many_texts",
        f"The request has more than {limit:,} labels or texts. Send fewer at once.",
    )


def describe_error(error: ApiError | InputError) -> dict[str, dict[str, str]]:
    return {"error": {"code": error.code, "message": str(error)}}
