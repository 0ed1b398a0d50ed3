"""The options on verdicts that every reader of votes takes: `import`, `rank` and `reward`. It imports no Django."""

from argparse import ArgumentParser

# What an export may leave unsaid: that its answers were submitted, that its rankings are in order, or both.
VOUCHES = ("submitted", "order", "all")
SCALE_HELP = "The numbers that most favour the first and the second response, as in a=-3,b=3 or a=1,b=2,tie=0."
VOUCH_HELP = (
    "What you know of an Argilla export that does not say it: that every answer was submitted, "
    "that its rankings are in order, best first, or all of that."
)


def add_verdict_options(parser: ArgumentParser) -> None:
    parser.add_argument("--scale", default="", metavar="a=NUMBER,b=NUMBER", help=SCALE_HELP)
    parser.add_argument("--vouch", default="", choices=VOUCHES, help=VOUCH_HELP)
