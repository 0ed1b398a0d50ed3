"""What other models expect of responses that nobody has voted on. The reward model registers itself here."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from tiebreak.projects.models import Project

if TYPE_CHECKING:
    from learning.stats.votes import Floats, Ints

# Given ascending response ids, a reward in log-odds for each (NaN where unknown), or None to stay silent.
Prior = Callable[[Project, "Ints"], "Floats | None"]

logger = logging.getLogger(__name__)
_sources: list[Prior] = []


def register(source: Prior) -> Prior:
    """`source` runs inside every refit that has something to queue, so it must be quick and download nothing."""
    if source not in _sources:
        _sources.append(source)
    return source


def rewards_of(project: Project, response_ids: "Ints") -> "Floats | None":
    """The first answer that any source gives. One that fails is logged, since a refit can do without it."""
    for source in _sources:
        try:
            rewards = source(project, response_ids)
        except Exception:
            logger.exception("A prior for selection failed in project %s", project.slug)
            continue
        if rewards is not None:
            return rewards
    return None
