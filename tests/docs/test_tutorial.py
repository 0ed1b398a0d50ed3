import os
import sys
from pathlib import Path

from support.tutorial import follow_tutorial


def test_the_tutorial_runs_as_written(tmp_path):
    follow_tutorial(Path(sys.executable).parent, tmp_path, os.environ)
