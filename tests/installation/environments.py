"""New virtual environments with Tiebreak in them, outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

# Whatever could lead a process back to the checkout, or to someone's data.
UNSET = ("PYTHON", "DJANGO_", "TIEBREAK_", "DATABASE_URL", "REDIS_URL", "VIRTUAL_ENV", "GIT_")


def clean_env():
    return {name: value for name, value in os.environ.items() if not name.startswith(UNSET)}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=clean_env(), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """Tiebreak is installed by pip. What it declares is linked in from the running environment, and nothing else."""

    def __init__(self, folder, source):
        self.folder, self.python = folder, folder / "bin" / "python"
        venv.create(folder, symlinks=True)
        run(sys.executable, "-m", "pip", "--python", self.python, "install", "--no-deps", source, cwd=folder)
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        (installed,) = metadata.distributions(path=[str(self.packages)])
        (borrowed := folder / "borrowed").mkdir()
        for name, target in _top_level_files(installed).items():
            (borrowed / name).symlink_to(target)
        (self.packages / "borrowed.pth").write_text(f"{borrowed}\n")


def _top_level_files(root):
    """Of everything that `root` requires, directly or not."""
    found, seen, waiting = {}, set(), [(root, "")]
    while waiting:
        distribution, extra = waiting.pop()
        for needed in map(Requirement, distribution.requires or ()):
            if needed.marker and not needed.marker.evaluate({"extra": extra}):
                continue
            for wanted in {(needed.name, one) for one in ("", *needed.extras)} - seen:
                seen.add(wanted)
                waiting.append((other := metadata.distribution(needed.name), wanted[1]))
                tops = {path.parts[0] for path in other.files} - {"..", "__pycache__"}
                found |= {name: other.locate_file(name) for name in tops}
    return found
