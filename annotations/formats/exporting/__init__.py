"""Exports. `options.ExportForm` says what is wanted, `files.Export` makes it, and `FORMATS` lists the formats."""

from annotations.formats.exporting.training import TRAINING_FORMATS
from annotations.formats.exporting.votes import VOTE_FORMATS

FORMATS = {**TRAINING_FORMATS, **VOTE_FORMATS}
