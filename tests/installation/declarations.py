"""What pyproject.toml and the requirements files declare."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[2]
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())


def source_folders():
    """Each folder of the checkout that is shipped, and its place in the wheel."""
    wheel = CONFIG["tool"]["hatch"]["build"]["targets"]["wheel"]
    return {folder: folder.rpartition("/")[2] for folder in wheel["packages"]} | wheel["force-include"]


def declared(*files):
    """What the files name themselves, without following their -r lines."""
    lines = (line.partition("#")[0].strip() for name in files for line in (ROOT / name).read_text().splitlines())
    return [Requirement(line) for line in lines if line and not line.startswith("-r ")]
