"""Downloads that prove themselves whole.

A gateway can pass on a cut stream as if it had ended well, so HTTP's own framing is not enough. Text therefore travels
as gzip, whose last bytes are a checksum. Parquet and zip files end with their index.
"""

import json
import os
import secrets
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import httpx2

from tiebreak_client.connection import Connection
from tiebreak_client.errors import BadInput, IncompleteDownload, TiebreakError

ENDINGS = ("jsonl", "json", "csv", "jsonl.gz", "json.gz", "csv.gz", "parquet", "zip")
PARQUET_MARK = b"PAR1"


def download_rows(connection: Connection, route: str, query: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield an export's rows from a temporary file, so that none is seen unless all came and no server waits."""
    with tempfile.TemporaryFile() as file:
        _download(connection, route, query, "jsonl", file)
        file.seek(0)
        yield from map(json.loads, file)


def download_file(connection: Connection, route: str, query: Mapping[str, Any], path: Path) -> None:
    """Write an export of the type that `path` names. What is there already stays until the new file is whole."""
    ending = next((one for one in ENDINGS if path.name.lower().endswith(f".{one}")), None)
    if ending is None:
        raise BadInput(f"End the name in .{', .'.join(ENDINGS)}.", field="path")
    draft = path.with_name(f".tiebreak-{secrets.token_hex(8)}.part")
    try:
        with draft.open("x+b") as file:
            _download(connection, route, query, ending, file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _download(connection: Connection, route: str, query: Mapping[str, Any], ending: str, file: IO[bytes]) -> None:
    if query.get("dry_run"):
        raise BadInput("A dry run has no rows. Ask for its counts with Client.request.", field="dry_run")
    # The server packs several files into a zip.
    several = bool(query.get("by") or query.get("card") or (query.get("test_share") and not query.get("split")))
    if several and ending != "zip":
        raise BadInput("`by`, `card`, and `test_share` without `split` make several files. Export them to a .zip.")
    if ending == "zip" and not several:
        raise BadInput("A .zip is for the several files of `by`, `card` or `test_share`.", field="path")
    if ending != "zip":
        if query.get("container", ending) != ending:
            raise BadInput("Give it only for a .zip. Otherwise the name says the type.", field="container")
        query = {**query, "container": ending if ending.endswith(("parquet", "gz")) else f"{ending}.gz"}
    connection.send("GET", route, query=query, read=partial(_receive, ending, file))


def _receive(ending: str, file: IO[bytes], response: httpx2.Response) -> None:
    if (kind := response.headers.get("Content-Type", "")).startswith("text/html"):
        raise TiebreakError(f"{response.url.host} answered with {kind}, not an export. Is that a Tiebreak server?")
    file.seek(0)
    file.truncate()
    try:
        if ending in ("parquet", "zip"):
            file.writelines(response.iter_bytes())
            is_whole = _is_whole_zip(file) if ending == "zip" else _is_whole_parquet(file)
        else:
            is_whole = _receive_gzip(response, file, unpack=not ending.endswith(".gz"))
    except (httpx2.RequestError, zlib.error, zipfile.BadZipFile) as error:
        raise IncompleteDownload(f"The export broke off after {response.num_bytes_downloaded:,} bytes.") from error
    if not is_whole:
        raise IncompleteDownload(f"The export ends after {response.num_bytes_downloaded:,} bytes, before its end.")


def _receive_gzip(response: httpx2.Response, file: IO[bytes], *, unpack: bool) -> bool:
    unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    for block in response.iter_bytes():
        text = unpacker.decompress(block)
        file.write(text if unpack else block)
    return unpacker.eof and not unpacker.unused_data


def _is_whole_zip(file: IO[bytes]) -> bool:
    with zipfile.ZipFile(file) as archive:
        return archive.testzip() is None


def _is_whole_parquet(file: IO[bytes]) -> bool:
    """Look for its last eight bytes: the length of its index, and the mark that it also starts with."""
    if (size := file.tell()) < 12:
        return False
    file.seek(-8, os.SEEK_END)
    index_length, mark = struct.unpack("<I4s", file.read())
    return bool(mark == PARQUET_MARK and index_length <= size - 12)
