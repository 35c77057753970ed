import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.compatibility import FORMAT_1, FORMAT_2, FORMAT_3


@pytest.fixture(params=[FORMAT_1, FORMAT_2, FORMAT_3], ids=lambda directory: directory.name)
def released(request):
    """The directory of one release's stored files."""
    return request.param


@pytest.fixture(params=["sqlite", "postgres"])
def storage(request, released, tmp_path):
    """The settings of a copy of the released gallery."""
    if request.param == "sqlite":
        (state := tmp_path / "state").mkdir()
        shutil.copy(released / "gallery.sqlite3", state)
        return {"state_dir": state}
    url = request.getfixturevalue("database").create()
    psql = Path(os.environ["CLIPSERVE_TEST_POSTGRES_BIN"], "psql")
    restore = [psql, "--quiet", "--set=ON_ERROR_STOP=1", "--file", released / "gallery.sql", url]
    subprocess.run(restore, check=True, stdout=subprocess.DEVNULL)
    return {"database_url": url}
