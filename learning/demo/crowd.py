"""The demo's entry link."""

from annotations.crowds.links import create_link
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.models import Project

NAME = "Demo entry link"
CONSENT = (
    "This is a demo, and nobody is paid.\n\n"
    "- We store your answers, how long they take, and your worker id.\n"
    "- You may stop at any time, and ask to have your id removed."
)


def has_entry_link(project: Project) -> bool:
    return project.entry_links.filter(name=NAME).exists()


def add_entry_link(project: Project) -> None:
    terms = {"consent": CONSENT, "quota": 5, "completion_code": "DEMO-DONE", "screened_out_code": "DEMO-OUT"}
    create_link(project, actor=COMMAND_LINE, name=NAME, return_url="", **terms)
