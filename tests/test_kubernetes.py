"""The manifests are valid, and their arguments and variables start the service."""

import base64
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from service import __version__
from service.cli import build_parser
from tests.service.serving import serve
from tests.tiny import make_random_png

MANIFESTS = Path(__file__).parents[1] / "deploy/kubernetes"
KUBERNETES_VERSION = "1.35"


@pytest.fixture
def render(tmp_path):
    """Return a function that renders a kustomization to a list of resources."""
    if not shutil.which("kubectl"):
        pytest.skip("needs kubectl on the PATH")

    def render_kustomization(name, database_url="postgresql://database/clipserve"):
        root = shutil.copytree(MANIFESTS, tmp_path / "kubernetes")
        (root / "base/secrets.env").write_text("CLIPSERVE_API_KEY=test-key\n")
        (root / "overlays/postgres/secrets.env").write_text(
            f"CLIPSERVE_DATABASE_URL={database_url}"
        )
        return list(
            yaml.safe_load_all(subprocess.check_output(["kubectl", "kustomize", root / name]))
        )

    return render_kustomization


def find_resource(resources, kind):
    (resource,) = [resource for resource in resources if resource["kind"] == kind]
    return resource


def get_pod_spec(resources):
    (workload,) = [resource for resource in resources if resource["kind"] in ("Deployment", "Job")]
    return workload["spec"]["template"]["spec"]


def get_settings(resources, mount_root):
    """Return the container's CLIPSERVE_ variables as settings, with paths under `mount_root`."""
    (container,) = get_pod_spec(resources)["containers"]
    secret = find_resource(resources, "Secret")
    assert container["envFrom"] == [{"secretRef": {"name": secret["metadata"]["name"]}}]
    variables = {name: base64.b64decode(value).decode() for name, value in secret["data"].items()}
    for variable in container["env"]:
        prefix = str(mount_root) if variable["value"].startswith("/") else ""
        variables[variable["name"]] = prefix + variable["value"]
    return {name.removeprefix("CLIPSERVE_").lower(): value for name, value in variables.items()}


def assert_probes_pass(server, resources):
    (container,) = get_pod_spec(resources)["containers"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert server.client.get(container[probe]["httpGet"]["path"]).status_code == 200


@pytest.mark.parametrize("name", ["base", "training", "overlays/gpu", "overlays/postgres"])
def test_manifests_match_the_schemas_and_the_command_line(render, name):
    resources = render(name)
    for resource in resources:
        kubernetes_validate.validate(resource, KUBERNETES_VERSION, strict=True)
    pod_spec = get_pod_spec(resources)
    (container,) = pod_spec["containers"]
    assert build_parser().parse_args(container["args"]).run
    assert container["image"].endswith(f":{__version__}")
    assert all(len(volume) == 2 for volume in pod_spec["volumes"])  # a name and one source


def test_base_starts_the_service_with_a_key(render, tmp_path):
    resources = render("base")
    assert get_pod_spec(resources)["containers"][0]["args"] == ["serve"]  # what `serve` runs
    with serve(**get_settings(resources, tmp_path)) as server:
        assert_probes_pass(server, resources)
        assert server.client.post("/classify", content=make_random_png(0)).status_code == 401
        server.client.headers["Authorization"] = "Bearer test-key"
        assert server.client.post("/gallery", content=make_random_png(0)).status_code == 201
    assert (tmp_path / "state/gallery.sqlite3").exists()


def test_database_outage_leaves_a_replica_in_rotation(render, database, tmp_path):
    resources = render("overlays/postgres", database.create())
    settings = get_settings(resources, tmp_path)
    del settings["cache_dir"]  # reuse the test run's exports
    with serve(**settings) as server:
        server.client.headers["Authorization"] = "Bearer test-key"
        database.stop()
        try:
            assert server.client.get("/ready").status_code == 503
            assert_probes_pass(server, resources)
            assert server.client.post("/classify", content=make_random_png(0)).status_code == 200
        finally:
            database.start()
