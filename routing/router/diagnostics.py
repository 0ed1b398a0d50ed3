"""The router's check for `doctor`: whether each project's router has the prices that it needs."""

from collections.abc import Iterator

from routing.router.jobs import HAS_ROUTER
from routing.router.serving import ActiveRouter
from tiebreak.errors import Conflict
from tiebreak.monitoring.checks import Finding, check, fault, fine, warning
from tiebreak.projects.models import Project

REMEDY = "Set the price under Model prices, or retire the model by listing the others in the setting router_models."


@check("prices", needs="migrations", seconds=300)
def prices() -> Iterator[Finding]:
    found = [finding for project in Project.objects.filter(HAS_ROUTER) for finding in _try_prices(project)]
    yield from found or [fine("No router lacks a price.")]


def _try_prices(project: Project) -> Iterator[Finding]:
    try:
        router = ActiveRouter(project, {})
    except Conflict as error:
        yield fault(f"The router of {project.slug} cannot route. {error}", REMEDY)
    except Exception:  # The check "models" reports a version that does not load.
        return
    else:
        if router.warning:
            yield warning(f"The router of {project.slug} lacks a price. {router.warning}", REMEDY)
