"""Nothing that a snapshot records is taken away or narrowed. Additions pass."""

import pytest

from compatibility import snapshot_files
from compatibility.breaks import breaks
from compatibility.promises import current


def test_every_promise_is_kept():
    found = []
    for name, table in current().items():
        recorded = snapshot_files.read(name)
        assert recorded, f"The snapshot {name} is empty."
        found += [f"{name}: {one}" for one in breaks(recorded, table)]
    if found:
        advice = (
            f"These would break users' scripts. `{snapshot_files.REFRESH}` records additions; "
            "with --allow-breaks it records these too."
        )
        pytest.fail("\n".join([*found, advice]), pytrace=False)
