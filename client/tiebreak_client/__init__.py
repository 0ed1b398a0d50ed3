"""A typed client for Tiebreak's API. Start with `Client(url, token).project(slug)`.

The types of answers are in `tiebreak_client.results`.
"""

from tiebreak_client.client import Client
from tiebreak_client.errors import (
    BadInput,
    BadRows,
    Conflict,
    IncompleteDownload,
    JobFailed,
    JobTimeout,
    NotAllowed,
    NotFound,
    TiebreakError,
    Unavailable,
)
from tiebreak_client.project import Project
from tiebreak_client.results import Job

__all__ = [
    "BadInput",
    "BadRows",
    "Client",
    "Conflict",
    "IncompleteDownload",
    "Job",
    "JobFailed",
    "JobTimeout",
    "NotAllowed",
    "NotFound",
    "Project",
    "TiebreakError",
    "Unavailable",
]
