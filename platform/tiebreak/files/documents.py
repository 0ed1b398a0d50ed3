"""A small JSON file that is read whole, such as a list of prices."""

import json
from collections.abc import Callable
from typing import TypeVar

from tiebreak.errors import BadInput
from tiebreak.files.reading import Source

T = TypeVar("T")


def read_document(source: Source, parse: Callable[[object], T], max_bytes: int) -> T:
    """Every error names the file, those of `parse` too."""
    try:
        with source.path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise BadInput(f"the file may be up to {max_bytes >> 20} MiB")
        return parse(json.loads(content))
    except OSError as error:
        raise BadInput(f"{source.name}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise BadInput(f"{source.name}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source.name}: {error}") from None
