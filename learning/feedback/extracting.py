"""Makes a rule for each category that keeps failing."""

from collections.abc import Sequence

from learning.feedback.loading import Log, Thumbs
from learning.feedback.models import Event, Rule
from learning.stats.feedback import rules
from learning.stats.feedback.decay import DAY
from tiebreak.projects.models import Project

EXAMPLES = 3


def extract_rules(project: Project, log: Log) -> list[Rule]:
    """Unsaved."""
    failing = {name: thumbs for name, thumbs in log.categories.items() if (~thumbs.up).sum() >= rules.MIN_NEGATIVES}
    return [_rule(project, name, thumbs, log.now.timestamp()) for name, thumbs in failing.items()]


def store_rules(project: Project, found: Sequence[Rule]) -> None:
    """Needs a transaction. Edited actions stay."""
    project.feedback_rules.update(is_current=False)
    derived = ["is_current", "confidence", "facts"]
    Rule.objects.bulk_create(found, update_conflicts=True, update_fields=derived, unique_fields=["project", "category"])


def _rule(project: Project, category: str, thumbs: Thumbs, now: float) -> Rule:
    recent = thumbs.up[now - thumbs.time < rules.RECENT_DAYS * DAY]
    ups, downs = int(recent.sum()), int((~recent).sum())
    latest = Event.objects.filter(pk__in=thumbs.pk[~thumbs.up][-EXAMPLES:].tolist()).order_by("-time", "-pk")
    facts = {
        "positives": int(thumbs.up.sum()),
        "negatives": int((~thumbs.up).sum()),
        "positive_ratio": float(thumbs.up.mean()),
        "recent_positives": ups,
        "recent_negatives": downs,
        "trend": rules.trend(ups, downs),
        "examples": [
            {"event": one.pk, "timestamp": one.time.isoformat(), "model": one.model, "text": one.gist} for one in latest
        ],
    }
    confidence = rules.confidence(thumbs.up, thumbs.weight, thumbs.intensity)
    return Rule(project=project, category=category, confidence=confidence, facts=facts)
