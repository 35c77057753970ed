"""A Ray cluster of two nodes on the loopback interface, which contacts no other host.

It runs in a process of its own, because Ray reads its environment variables at import.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

REPOSITORY_ROOT = Path(__file__).parents[3]


class LocalCluster(NamedTuple):
    address: str
    environment: dict[str, str]  # for any process that connects
    kill_worker_node: Callable[[], None]


@contextmanager
def start_local_cluster():
    # Not pytest's tmp_path: the paths of Ray's sockets must be under 108 bytes.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as session_directory:
        environment = {
            "RAY_TMPDIR": session_directory,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # at the default of 15, parallel tests starve the actors
            "RAY_AUTH_MODE": "disabled",
            # Selects 127.0.0.1. Otherwise Ray finds its address by a route to a public DNS server.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "PYTHONPATH": os.pathsep.join([str(REPOSITORY_ROOT), str(REPOSITORY_ROOT / "client")]),
        }
        with subprocess.Popen(
            [sys.executable, "-P", __file__],
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:

            def kill_worker_node():
                print(file=process.stdin, flush=True)
                assert process.stdout.readline() == "killed\n"

            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:"), address
            yield LocalCluster(address, environment, kill_worker_node)


def run_cluster():
    """Print the address, kill the worker node on a line of input, and stop at the end of input."""
    from ray.cluster_utils import Cluster

    # Declaring no TPU skips their detection, which would query a metadata address on a TPU host.
    node_options = {"num_cpus": 1, "resources": {"TPU": 0}, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(enable_token_auth=False)
    failure_detection = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
    head_options = {"include_dashboard": False, "_system_config": failure_detection}
    # Even with usage statistics and the dashboard off, the head's API server queries cloud metadata
    # addresses and reports the opt-out to usage-stats.ray.io. Ray Data does not need that server.
    with patch("ray._private.node.Node.start_api_server"):
        cluster.add_node(no_monitor=True, **head_options, **node_options)
    worker_node = cluster.add_node(**node_options)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(worker_node, allow_graceful=False)
        print("killed", flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    run_cluster()
