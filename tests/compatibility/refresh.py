"""Records what the API, commands, settings and formats have gained: `python -m tests.compatibility.refresh`."""

import argparse
import os
import sys

import django

from . import snapshot_files
from .breaks import breaks


def main():
    parser = argparse.ArgumentParser(prog=snapshot_files.REFRESH, description=__doc__)
    parser.add_argument("--allow-breaks", action="store_true", help="Record removals and narrowings too.")
    allowed = parser.parse_args().allow_breaks
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.support.settings"
    django.setup()
    from .promises import current

    tables = current()
    before = {name: snapshot_files.read(name) for name in tables}
    for line in (found := [f"{name}: {one}" for name in tables for one in breaks(before[name], tables[name])]):
        print(line)
    if found and not allowed:
        sys.exit("These would break users' scripts, so nothing was written. If they are meant, add --allow-breaks.")
    for name, table in tables.items():
        snapshot_files.write(name, table)
        print(f"{name}: {len(table):,} places, {len(table.keys() - before[name].keys()):,} of them new")


if __name__ == "__main__":
    main()
