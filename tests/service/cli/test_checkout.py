"""The commands in a checkout that is not installed."""

import subprocess
import sys
from pathlib import Path

from tests.service.serving import make_environment

ROOT = Path(__file__).parents[3]


def run_python(*arguments):
    variables = make_environment() | {"PYTHONPATH": ""}
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, env=variables, text=True)


def test_the_server_needs_neither_the_client_nor_watchfiles():
    blocked = "import sys; sys.modules.update(clipserve=None, watchfiles=None)"
    code = f"{blocked}; import service.app, service.cli; service.cli.main(['serve', '--help'])"
    assert "--port" in run_python("-c", code)


def test_python_m_service_imports_the_client_from_the_checkout(digits_server):
    assert (
        len(run_python("-m", "service", "search", "seven", "--url", digits_server.url).splitlines())
        == 10
    )
