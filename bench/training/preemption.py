"""Interrupts one unchanged `train --auto-resume` command ten times, and compares the weights.

    python -m bench.training.preemption [--processes 2] -- --data photos/ --epochs 20

SIGTERM and SIGKILL alternate. Each is sent at a random time after the command reports that it is
training, within a fraction of the time that the rest of an uninterrupted run took. If the run
finishes before all ten have been sent, the benchmark fails.
"""

import argparse
import filecmp
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

INTERRUPTION_COUNT = 10
MAX_DELAY_FRACTION = 0.15


def start_training(command):
    """Return the process once it is training."""
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    log = []
    for line in process.stderr:
        if line.startswith(("Training ", "Resuming ")):
            return process
        log.append(line)
    sys.exit("".join(log))


def wait_for_success(process):
    _, log = process.communicate()
    if process.returncode:
        sys.exit(log)
    return log


def interrupt_training(process, stop_signal):
    """Send SIGTERM to the top process, as Kubernetes does, and SIGKILL to the whole tree."""
    with suppress(psutil.NoSuchProcess):
        children = process.children(recursive=True) if stop_signal == signal.SIGKILL else []
        for target in (process, *children):
            with suppress(psutil.NoSuchProcess):
                target.send_signal(stop_signal)
    _, log = process.communicate()
    progress = [line for line in log.splitlines() if line.startswith(("Epoch", "Received"))]
    return progress[-1] if progress else "no new checkpoint"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--processes", type=int, default=1, help="more than 1 uses torchrun")
    parser.add_argument("--seed", type=int, default=0, help="of the interruption times")
    parser.add_argument("options", nargs="+", help="for clipserve train")
    arguments = parser.parse_args()
    command = [sys.executable]
    if arguments.processes > 1:
        command += ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        command += [f"--nproc-per-node={arguments.processes}"]
    command += ["-m", "service", "train", "--auto-resume", "--device=cpu", *arguments.options]
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as directory:
        expected, actual = Path(directory, "expected"), Path(directory, "actual")
        process = start_training([*command, "--out", expected])
        start_time = time.monotonic()
        wait_for_success(process)
        max_delay = MAX_DELAY_FRACTION * (time.monotonic() - start_time)

        command += ["--out", actual]
        for index in range(INTERRUPTION_COUNT):
            stop_signal = signal.SIGKILL if index % 2 else signal.SIGTERM
            process = start_training(command)
            time.sleep(delay := rng.uniform(0, max_delay))
            last_line = interrupt_training(process, stop_signal)
            outcome = f"status {process.returncode}, {last_line}"
            print(f"{stop_signal.name} after {delay:.1f} s: {outcome}", flush=True)
        print("Last run:", wait_for_success(start_training(command)), sep="\n")
        names = ["model.safetensors", "config.json", "metrics.jsonl"]
        identical, _, _ = filecmp.cmpfiles(expected, actual, names, shallow=False)
        print("Identical to the uninterrupted run:", *identical)
        return int(identical != names)


if __name__ == "__main__":
    sys.exit(main())
