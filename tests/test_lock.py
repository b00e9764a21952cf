import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def test_the_lock_pins_every_dependency_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = map(
        Requirement, project["dependencies"] + extras["test"] + extras["tensorboard"] + extras["wandb"]
    )
    pins = [Requirement(line) for file in ROOT.glob("lock/*.txt") for line in file.read_text().splitlines()]
    for need in (need for need in wanted if need.name != "alcie"):
        versions = [
            one.version for pin in pins if pin.name == canonicalize_name(need.name) for one in pin.specifier
        ]
        assert versions and all(version in need.specifier for version in versions), (
            f"{need}: run scripts/lock.sh"
        )
