"""Where a gallery is stored, in a form that a service and a command can compare."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from model.errors import ClipserveError
from service.settings import Settings

# The libpq parameters that select a database and a schema. They contain no secret.
DATABASE_PARAMETERS = ("service", "host", "hostaddr", "port", "dbname", "user", "options")


class StoreLocation(NamedTuple):
    """Equal locations are the same store. Unequal ones may be, under two database host names."""

    machine: str  # a path or "localhost" means something else on another machine
    state_dir: str | None = None
    inode: str | None = None  # of `state_dir`: a container can share the host name and the path
    database: str | None = None

    def __str__(self) -> str:
        return self.state_dir or f"PostgreSQL ({self.database})"


def locate_store(settings: Settings) -> StoreLocation:
    """Return the location of the store that `settings` name, without opening it."""
    machine = socket.gethostname()
    if settings.database_url:
        return StoreLocation(machine, database=_normalize_database_url(settings.database_url))
    state_dir = settings.state_dir.expanduser().resolve()
    return StoreLocation(machine, str(state_dir), _get_inode(state_dir))


def _get_inode(directory: Path) -> str | None:
    try:
        stat = directory.stat()
    except OSError:
        return None
    return f"{stat.st_dev}:{stat.st_ino}"


def parse_database_url(database_url: str) -> dict[str, Any]:
    """Return the libpq parameters in `database_url`. No error message contains any part of it."""
    try:
        import psycopg.conninfo
    except ImportError as error:
        raise ClipserveError(
            "PostgreSQL needs an extra: pip install '.[postgres]' in the clone"
        ) from error
    with suppress(psycopg.Error, UnicodeError):  # libpq's errors quote the URL
        parameters = psycopg.conninfo.conninfo_to_dict(database_url)
        # A password with an unescaped @ or / is parsed as part of one of these.
        if not any("@" in str(parameters.get(name, "")) for name in ("host", "port", "dbname")):
            return parameters
    raise ClipserveError(
        "CLIPSERVE_DATABASE_URL is not valid. Use postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any @, /, % or space in the password percent-encoded."
    )


def _normalize_database_url(database_url: str) -> str:
    """Return a connection string with libpq's PG* variables applied and no password."""
    explicit = parse_database_url(database_url)
    from psycopg import conninfo, pq

    defaults = {
        option.keyword.decode(): option.val.decode()
        for option in pq.Conninfo.get_defaults()
        if option.val
    }
    parameters = defaults | explicit
    return conninfo.make_conninfo(
        "", **{name: parameters.get(name) for name in DATABASE_PARAMETERS}
    )
