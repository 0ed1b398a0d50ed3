"""The demo's reward model. Its encoder needs no download."""

import io

from django.core.management import call_command

from learning.encoder.encoders import LEXICAL
from learning.reward.models import KIND
from learning.versions.models import GateDecision
from tiebreak.projects.models import Project


def has_tried_training(project: Project) -> bool:
    return GateDecision.objects.filter(project=project, kind=KIND).exists()


def train_reward_model(project: Project) -> None:
    call_command("reward", "train", project.slug, "--encoder", LEXICAL, "--json", stdout=io.StringIO())
