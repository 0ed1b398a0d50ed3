import io

import pytest
from django.core.management import CommandError, call_command

from support.feedback import contest, thumb

MODES = ("train", "incremental", "reliability", "sample", "snapshot", "extract-rules", "show-rules", "dpo-train")


@pytest.mark.parametrize("rows", [[], [thumb("neutral")], contest(rounds=3)])
def test_every_mode_prints_json_and_text(send, feedback, project, rows):
    if rows:
        send(rows)
    for mode in MODES:
        assert feedback(f"--{mode}").keys() & {"categories", "rules", "samples"}
        call_command("feedback", project.slug, f"--{mode}", stdout=(text := io.StringIO()))
        assert text.getvalue().strip()


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ((), 2),
        (("--sample", "--name", "x"), 2),
        (("--train", "--dpo-beta", 0), 1),
        (("--train", "--dpo-beta", "nan"), 1),
        (("--lift", 8, 10**30), 1),
        (("--choose", "x"), 1),
    ],
)
def test_wrong_usage(feedback, flags, code):
    with pytest.raises(CommandError) as caught:
        feedback(*flags)
    assert caught.value.returncode == code


def test_a_script_may_pass_the_dpo_beta_with_any_mode(feedback):
    assert feedback("--reliability", "--dpo-beta", 0.2)["total_entries"] == 0
