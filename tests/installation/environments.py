"""New virtual environments with Tiebreak in them, outside the checkout."""

import os
import subprocess
import sysconfig
import venv
from pathlib import Path

# Whatever could lead a process back to the checkout, or to someone's data.
UNSET = ("PYTHON", "DJANGO_", "TIEBREAK_", "DATABASE_URL", "REDIS_URL", "VIRTUAL_ENV", "GIT_")


def clean_env():
    return {name: value for name, value in os.environ.items() if not name.startswith(UNSET)}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=clean_env(), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """An empty environment, into which its own pip then installs `source` with all that it declares."""

    def __init__(self, folder, source):
        self.folder, self.python = folder, folder / "bin" / "python"
        venv.create(folder, symlinks=True, with_pip=True)
        run(self.python, "-m", "pip", "install", source, cwd=folder)
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        self.megabytes = int(run("du", "-sm", folder, cwd=folder).split()[0])
