"""The demo's budget and adaptive overlap."""

from learning.demo.simulation import OVERLAP
from tiebreak.projects.configuring import configure
from tiebreak.projects.models import Project

SETTINGS = {"max_overlap": OVERLAP + 2, "price_per_vote": 0.08, "budget_money": 80}


def has_budget(project: Project) -> bool:
    """Also true once the user has changed or removed it."""
    return any(name in project.settings for name in SETTINGS)


def set_budget(project: Project) -> None:
    configure(project, SETTINGS, actor="demo")
