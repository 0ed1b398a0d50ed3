"""The criteria that a project knows, and the rule that keeps an answer with the question that it was given to."""

from dataclasses import dataclass
from typing import Any

from django.dispatch import receiver

from annotations import criteria, ledger
from annotations.models import Judgment, Question
from annotations.options import TaskOptions
from tiebreak.errors import BadInput
from tiebreak.projects.configuration import settings_changing
from tiebreak.projects.models import Project
from tiebreak.projects.vocabulary import Vocabulary
from tiebreak.text import shorten


def criterion_names(project: Project) -> list[str]:
    """Return the listed criteria in their order, and then those that only have answers."""
    listed = [one.name for one in TaskOptions.of(project).asked]
    stored = ledger.standing(project).exclude(criteria="").values_list("criteria", flat=True).distinct()
    return [*listed, *sorted({name for answers in stored for name in criteria.decode(answers)} - set(listed))]


@dataclass(frozen=True)
class _Known:
    """Finds one name without reading all the answers."""

    project: Project

    def __contains__(self, name: str) -> bool:
        listed = any(one.name == name for one in TaskOptions.of(self.project).asked)
        return listed or ledger.standing(self.project).filter(ledger.answers(name)).exists()

    def __iter__(self) -> Any:
        return iter([criteria.OVERALL, *criterion_names(self.project)])


CRITERIA = Vocabulary("criterion", _Known)


def find_criterion(project: Project, name: str) -> str:
    """Return the name as it is stored, or "" for the overall vote. An unknown one raises `BadInput`."""
    CRITERIA.check(project, found := criteria.asked_for(name), field="criterion")
    return found


@receiver(settings_changing)
def keep_questions(project: Project, **signal: Any) -> None:
    """Refuse to put another question under a name that has answers, unless the entry says that it is `reworded`."""
    for entry in project.settings.get("criteria", ()):
        name, text, reworded = entry["name"], entry["question"], entry.pop("reworded", False)
        known, _ = Question.objects.get_or_create(project=project, name=name, defaults={"text": text})
        if known.text == text:
            continue
        if not reworded and Judgment.with_hidden.filter(ledger.answers(name), project=project).exists():
            raise BadInput(
                f"{name} has answers to {shorten(known.text)!r}. Give another question a name of its own. If only the "
                'wording changes, add "reworded": true to keep them.',
                field="criteria",
            )
        known.text = text
        known.save()
