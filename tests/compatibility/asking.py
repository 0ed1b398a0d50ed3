"""Puts questions, which are command lines, to a database."""

import io
import json
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import django
from django.core.management import call_command


def command(*arguments):
    # With a buffer, since an export writes bytes.
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)) as output:
        call_command(*arguments, "--json")
    return json.loads(output.buffer.getvalue())


def write_files(files):
    for name, rows in files.items():
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def ask(files, questions, env):
    """In a new process, so that every model comes from the database that `env` names and none from a cache."""
    request = json.dumps([files, list(questions)])
    return json.loads(subprocess.check_output([sys.executable, __file__], input=request, text=True, env=env))


def _answer(files, questions):
    django.setup()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_files(files)
        return {question: command(*question.split()) for question in questions}


if __name__ == "__main__":
    json.dump(_answer(*json.load(sys.stdin)), sys.stdout)
