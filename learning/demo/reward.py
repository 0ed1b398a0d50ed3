"""The demo's reward model. Its encoder needs no download."""

from learning.demo.calling import command
from learning.encoder.encoders import LEXICAL
from learning.reward.options import RewardOptions
from tiebreak.projects.models import Project

EPOCHS = 8


def train_reward_model(project: Project) -> None:
    """Briefly, since the first start waits for it."""
    usual = RewardOptions.of(project).reward_epochs
    command("project", project.slug, "--set", f"reward_epochs={EPOCHS}")
    command("reward", "train", project.slug, "--encoder", LEXICAL)
    command("project", project.slug, "--set", f"reward_epochs={usual}")
