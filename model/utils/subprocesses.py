"""Call a function in a new interpreter, so that its imports and memory are freed when it returns.

multiprocessing is unsuitable: it runs the caller's main script again, and a daemon cannot use it.
"""

import gc
import multiprocessing
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue
from typing import Any

from model.errors import ClipserveError


class Subprocess:
    """An interpreter that starts with the first call, and exits on `close` or with its parent."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: str, *arguments: object) -> Any:
        """Return `function(*arguments)`. `function` is "module:name", and is not imported here.

        A ClipserveError or OSError in the child is raised again in the caller.
        """
        process = self._process = self._process or _start_interpreter()
        assert process.stdin and process.stdout
        try:
            pickle.dump(pickle.dumps((function, arguments)), process.stdin)
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise ClipserveError(
                f"{function} ended with status {process.wait()}. "
                "If it printed no error, it probably ran out of memory."
            ) from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        if self._process:
            with suppress(BrokenPipeError), self._process:  # closes stdin, and waits
                self._process = None


_thread_state = threading.local()


def call_in_subprocess(function: str, *arguments: object) -> Any:
    """See `Subprocess.call`."""
    with closing(Subprocess()) as child:
        return child.call(function, *arguments)


def call_with_isolated_torch(function: str, *arguments: object) -> Any:
    """Call a function that imports torch: in a subprocess, unless this process already has it."""
    if "torch" in sys.modules:
        return pkgutil.resolve_name(function)(*arguments)
    with share_torch_subprocess() as child:
        return child.call(function, *arguments)


@contextmanager
def share_torch_subprocess() -> Iterator[Subprocess]:
    """Make this thread's `call_with_isolated_torch` calls import torch once, in one subprocess.

    The subprocess exits at the end of the outermost such block.
    """
    if child := getattr(_thread_state, "subprocess", None):
        yield child
        return
    with closing(Subprocess()) as child:
        _thread_state.subprocess = child
        try:
            yield child
        finally:
            _thread_state.subprocess = None


def start_parent_watchdog() -> None:
    """Make this multiprocessing worker exit when its parent does, even by SIGKILL."""

    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _start_interpreter() -> subprocess.Popen[bytes]:
    # -P omits the working directory, where a user's `model` module could shadow this package.
    command = [sys.executable, "-P", "-m", "model.utils.subprocesses"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _receive_calls(calls: SimpleQueue[bytes]) -> None:
    """Queue the pickled calls from stdin. When the parent closes it, exit, even during a call."""
    with suppress(EOFError, pickle.UnpicklingError), os.fdopen(os.dup(0), "rb") as requests:
        while True:
            calls.put(pickle.load(requests))
    os._exit(0)  # a normal interpreter shutdown takes a second with torch loaded


def _main() -> None:
    gc.set_threshold(50_000)  # garbage collection slows the imports
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keeps libraries' standard output out of the responses
    calls = SimpleQueue[bytes]()
    threading.Thread(target=_receive_calls, args=[calls], daemon=True).start()
    while True:
        function, arguments = pickle.loads(calls.get())
        try:
            result = pkgutil.resolve_name(function)(*arguments)
        except (ClipserveError, OSError) as error:
            result = error if isinstance(error, OSError) else ClipserveError(str(error))
        sys.stdout.flush()
        pickle.dump(result, responses)
        responses.flush()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # the parent also receives it, and reports it
        _main()
