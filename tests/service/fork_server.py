"""Starts service processes by forking one that has already imported the service.

Imports take most of a server's startup time. A forked process is otherwise an ordinary child of
the test process, with its own environment, streams, signals and exit status.
"""

import ctypes
import gc
import importlib
import json
import os
import runpy
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

PRELOADED_MODULES = [
    "model.engines.openvino.engine",
    "service.cli",
    "service.server.gallery_model",
    "service.server.supervisor",
]
MAX_MESSAGE_BYTES = 1 << 20
PR_SET_CHILD_SUBREAPER = 36  # from linux/prctl.h


class ForkServer:
    """The process to fork. It starts on first use, and needs Linux."""

    def __init__(self, temporary_directory):
        self._process = None
        self._python_path = os.environ.get("PYTHONPATH")
        self._socket, self._server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._environment = os.environ | {
            "OPENBLAS_NUM_THREADS": "1",  # as the service sets it
            "PROMETHEUS_MULTIPROC_DIR": str(temporary_directory),
            "PYTHONPATH": os.pathsep.join(sys.path),
        }

    def can_run(self, environment):
        """Return false if `environment` would change what an interpreter imports."""
        return environment.get("PYTHONPATH") == self._python_path

    def fork(self, request, descriptors):
        """Return the pid of a new child of this process, with `descriptors` as its streams."""
        if not self._process:
            with self._server_socket:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", __file__],
                    stdin=self._server_socket,
                    env=self._environment,
                )
        # The server forks twice, so that the process is orphaned and its subreaper adopts it.
        prctl = ctypes.CDLL(None).prctl
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            socket.send_fds(self._socket, [json.dumps(request).encode()], descriptors)
            # In either order: the pid from the new process, and 0 once it has been adopted.
            return max(int(self._socket.recv(MAX_MESSAGE_BYTES)) for _ in range(2))
        finally:
            prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)

    def close(self):
        self._socket.close()
        self._server_socket.close()
        if self._process:
            self._process.wait()


class ForkedProcess(subprocess.Popen):
    """A `Popen` for a command of the form `python -m MODULE ARGUMENT...`."""

    def __init__(self, fork_server, command, *, env, start_new_session=False, **options):
        self._fork_server = fork_server
        self._request = {
            "argv": list(map(str, command[command.index("-m") + 1 :])),
            "environment": env,
            "directory": str(Path.cwd()),
            "start_new_session": start_new_session,
        }
        super().__init__(command, **options)

    def _execute_child(self, *arguments):
        pipes = arguments[10:16]  # both ends of stdin, stdout and stderr, or -1
        child_ends = pipes[0], pipes[3], pipes[5]
        descriptors = [stream if end == -1 else end for stream, end in enumerate(child_ends)]
        self.pid = self._fork_server.fork(self._request, descriptors)
        self._child_created = True
        self._close_pipe_fds(*pipes)


def _accept_requests(connection):
    """Return a request and its descriptors in each forked process. The server exits at EOF."""
    while True:
        message, descriptors, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, 3)
        if not message:
            os._exit(0)
        if not (intermediate_pid := os.fork()):
            if os.fork():
                os._exit(0)
            return json.loads(message), descriptors
        os.waitpid(intermediate_pid, 0)
        for descriptor in descriptors:
            os.close(descriptor)
        connection.send(b"0")


def _apply_request(request, descriptors):
    from service import metrics

    if request["start_new_session"]:
        os.setsid()
    os.chdir(request["directory"])
    for stream, descriptor in enumerate(descriptors):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    # Line-buffered, as in a terminal. They stay open until the process exits.
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(stream, mode, buffering=1, closefd=False) for stream, mode in enumerate("rww")
    )
    metrics_directory = Path(os.environ["PROMETHEUS_MULTIPROC_DIR"], str(os.getpid()))
    os.environ.clear()
    os.environ.update(request["environment"], PROMETHEUS_MULTIPROC_DIR=str(metrics_directory))
    metrics.ensure_metric_files()
    tempfile.tempdir = None  # read TMPDIR again
    sys.argv[:] = request["argv"]


def _main():
    for module in PRELOADED_MODULES:
        importlib.import_module(module)
    gc.freeze()  # a collection would copy every page that holds an object
    with socket.socket(fileno=os.dup(0)) as connection:
        request, descriptors = _accept_requests(connection)
        _apply_request(request, descriptors)
        connection.send(str(os.getpid()).encode())
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _main()
