"""The client's exceptions."""


class ClientError(Exception):
    """`code` is stable and meant for programs. The message is meant for people."""

    def __init__(self, message: str, code: str = "client_error") -> None:
        super().__init__(message)
        self.code = code


class ApiError(ClientError):
    """The service, or a proxy in front of it, returned an error response."""

    def __init__(self, message: str, code: str = "bad_reply", status: int = 0) -> None:
        super().__init__(message, code)
        self.status = status


class UnreachableError(ClientError):
    """The connection failed or the request timed out."""
