"""The demo's reward model. Its encoder needs no download."""

import io

from django.core.management import call_command

from learning.encoder.encoders import LEXICAL
from learning.reward.models import KIND
from learning.reward.options import RewardOptions
from learning.versions.models import GateDecision
from tiebreak.projects.models import Project

EPOCHS = 8


def has_tried_training(project: Project) -> bool:
    return GateDecision.objects.filter(project=project, kind=KIND).exists()


def train_reward_model(project: Project) -> None:
    """Briefly, since the first start waits for it."""
    usual = RewardOptions.of(project).reward_epochs
    for arguments in (
        ("project", project.slug, "--set", f"reward_epochs={EPOCHS}"),
        ("reward", "train", project.slug, "--encoder", LEXICAL),
        ("project", project.slug, "--set", f"reward_epochs={usual}"),
    ):
        call_command(*arguments, "--json", stdout=io.StringIO())
