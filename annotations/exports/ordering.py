"""The order of an export's rows where only some have pictures. It imports no Django."""

from collections.abc import Callable, Iterator
from typing import Any

import orjson

from annotations.exports.selection import Item
from tiebreak.files.writers import Columns, map_pictures, picture_columns


def pictures_first(items: Callable[[], Iterator[Item]], columns: Columns) -> Iterator[Item]:
    """Yield each column's first row with a picture, and then the others in their order.

    `datasets` guesses the types of a JSON file from its first 10 MB, and fails if a picture comes only after them.
    """
    missing, leading = dict(picture_columns(columns)), []
    for item in items() if missing else ():
        if shown := [name for name, kind in missing.items() if _has_picture(item.row.get(name), kind)]:
            leading.append(item)
            missing = {name: kind for name, kind in missing.items() if name not in shown}
        if not missing:
            break
    yield from leading
    # Known by their content, since votes may come between the two readings.
    written = {(one.comparison, orjson.dumps(one.row)) for one in leading}
    for item in items():
        if written and (known := (item.comparison, orjson.dumps(item.row))) in written:
            written.remove(known)
        else:
            yield item


def _has_picture(value: Any, kind: Any) -> bool:
    keys: list[str] = []
    map_pictures(value, kind, lambda key, _: keys.append(key))
    return bool(keys)
