#!/usr/bin/env python
"""The same as the `tiebreak` command, for a checkout that is not installed."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent / "platform"))
    from tiebreak.cli import main

    main()
