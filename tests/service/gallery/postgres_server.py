"""A temporary PostgreSQL server on 127.0.0.1."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "not-for-the-log"


class PostgresServer:
    def __init__(self, bin_directory, durable=False):
        self._bin_directory, self._durable = Path(bin_directory), durable
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self.running = False

    def __enter__(self):
        self._directory = Path(tempfile.mkdtemp(prefix="clipserve-postgres-"))
        (self._directory / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._directory, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run("initdb", "-Ddata", "-Uclipserve", "-Apassword", "--pwfile=password", "-NEUTF8")
        self.start()
        return self

    def __exit__(self, *_):
        if self.running:
            self.stop("immediate")
        shutil.rmtree(self._directory)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' {'' if self._durable else '-F'}"
        self._run("pg_ctl", "start", "-Ddata", "-llog", "-o", options)
        self.running = True

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-Ddata", "-m", mode)
        self.running = False

    def create(self):
        """Return the URL of a new, empty database."""
        import psycopg

        server = f"postgresql://clipserve:{PASSWORD}@127.0.0.1:{self.port}"
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        subprocess.run(
            [self._bin_directory / program, *arguments],
            cwd=self._directory,
            user=self._user,
            stdout=subprocess.DEVNULL,
            check=True,
        )
