"""Turns a file into records or columns, whatever it is and however it was saved. It imports no Django."""

from tiebreak.files.reading.reader import Reader
from tiebreak.files.reading.sources import MAX_FILE_BYTES, Record, Source

__all__ = ["MAX_FILE_BYTES", "Reader", "Record", "Source"]
