"""Keeps the refits that votes set off to a bounded share of the machine.

Each refit is owed a rest in proportion to the time that it took, which is longer on a machine that voters keep busy.
Rests add up, and the next refit waits until little of them is left. So a quiet study is refitted after every vote.
"""

from datetime import datetime, timedelta

from django.utils import timezone

from learning.ranking.models import Tally
from tiebreak.projects.models import Project

# A rest is REST times as long as the work. Where that would pass LONG_REST, it is LEAST_REST times at the least.
REST, LEAST_REST, LONG_REST = 50, 10, timedelta(minutes=10)
# The rest that may be owed without any wait.
CREDIT = timedelta(minutes=2)


def rest_after(work: timedelta) -> timedelta:
    return max(min(REST * work, LONG_REST), LEAST_REST * work)


def rested(project: Project) -> datetime:
    return Tally.objects.filter(project=project).values_list("rested", flat=True).first() or timezone.now()


def rested_after(project: Project, work: timedelta) -> datetime:
    """Return a tally's `rested` for a refit that ends now, and took as long as `work`."""
    now = timezone.now()
    # Refits that were asked for do not wait, and many of them must not put off those for votes without end.
    return min(max(rested(project), now), now + CREDIT) + rest_after(work)


def seconds_to_wait(rests_end: datetime) -> float:
    return max((rests_end - CREDIT - timezone.now()).total_seconds(), 0)
