import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_the_image_pins_every_dependency_within_its_bounds():
    """The image installs requirements.txt, and then the project with --no-deps."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    requirements = map(
        Requirement,
        project["dependencies"] + extras["pretrained"] + extras["postgres"] + extras["onnx"],
    )
    unmet = [
        requirement
        for requirement in requirements
        if requirement.name not in pins or pins[requirement.name] not in requirement.specifier
    ]
    assert unmet == []
