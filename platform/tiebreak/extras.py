"""The optional parts of an installation, and the command that adds each. It imports no Django."""

import shlex
import sys
from importlib.util import find_spec
from typing import NamedTuple

from tiebreak.errors import Conflict


class Extra(NamedTuple):
    module: str
    # As in the extra's requirements file.
    versions: str
    needed_for: str
    advice: str = ""

    @property
    def is_installed(self) -> bool:
        return find_spec(self.module) is not None

    @property
    def problem(self) -> str:
        return f"{self.needed_for} needs {self.module}, which is not installed."

    @property
    def remedy(self) -> str:
        """Name the package and not the extra, since on an index the name `tiebreak` is not this project's."""
        command = shlex.join([sys.executable, "-m", "pip", "install", self.module + self.versions])
        return f"{self.advice} Add it with: {command}".strip()

    def require(self) -> None:
        if not self.is_installed:
            raise Conflict(f"{self.problem} {self.remedy}")


TORCH = Extra(
    "torch",
    ">=2.6,<3",
    "Training a reward model or a controller",
    "On Linux it brings gigabytes of CUDA, unless you take its CPU build (docs/deployment.md#installing).",
)
IMAGES = Extra("safetensors", ">=0.5,<1", "Reading pictures with the controller")
OTHER_LANGUAGES = IMAGES._replace(needed_for="The multilingual encoder")
DATASETS = Extra("datasets", ">=3,<7", "Importing a Hugging Face data set")
