"""The dataset card: what an export holds, how it was chosen and who labelled it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from django.db.models import Case, Count, QuerySet, Sum, Value, When

from annotations import ledger
from annotations.formats.exporting import FORMATS
from annotations.formats.exporting.options import Order
from annotations.models import Annotator
from annotations.votes import Omission, Purpose, list_omissions
from tiebreak.projects.models import Project

STRENGTHS = ("Tied", "Slight", "Clear", "Strong")
LABELLER = Case(
    When(metadata__contains='"simulated":true', then=Value("Simulated")),
    When(purpose=Purpose.RULING, then=Value("Curators' rulings")),
    When(annotator__kind=Annotator.Kind.MODEL, then=Value("Model-labelled")),
    When(annotator=None, then=Value("Not stated")),
    default=Value("People"),
)


@dataclass(frozen=True)
class Written:
    name: str
    split: str
    strengths: Counter[int]
    sha256: str

    @property
    def rows(self) -> int:
        return self.strengths.total()


def dataset_card(
    project: Project, order: Order, fit: Mapping[str, Any], files: Sequence[Written], left_out: Sequence[Omission]
) -> str:
    """Markdown, with the header by which Hugging Face finds the splits if the card is a folder's README.md."""
    splits = [{"split": one.split or "train", "path": one.name} for one in files]
    counts = [
        (_plain(one.name), f"{one.rows:,}", *(f"{one.strengths[at]:,}" for at in range(4)), f"`{one.sha256}`")
        for one in files
    ]
    chosen = [(each.name, getattr(order.selection, each.name)) for each in fields(order.selection)]
    options = [
        (f"`{name}`", _plain(", ".join(value) if isinstance(value, list) else value)) for name, value in chosen if value
    ]
    alphas = (_alpha(fit["crowd"].get(name)) for name in ("alpha", "trusted_alpha"))
    parts = [
        f"---\nconfigs: {json.dumps([{'config_name': 'default', 'data_files': splits}])}\n---",
        f"# {_plain(project.name)}: {order.format}",
        f"{FORMATS[order.format].description}. Exported by Tiebreak at data revision `{fit['revision']}`.",
        "## Files",
        _table(("File", "Rows", *STRENGTHS, "SHA-256"), counts),
        "## Filters and sampling",
        _table(("Option", "Value"), options) if options else "None beyond the format's own.",
        "## Who labelled",
        "The votes that this format draws on, before filters and sampling, as the data describes them.",
        _table(("Labels", "Votes", "Annotators"), _labellers(_drawn_on(project, order))),
        f"Votes left out: {list_omissions(left_out) or 'none'}.",
        "## Agreement",
        "Krippendorff's alpha (ordinal, on A, neither or B) over the whole project is {} for the votes that count, "
        "and {} for those with a trust weight of a half or more.".format(*alphas),
    ]
    return "\n\n".join(parts) + "\n"


def _drawn_on(project: Project, order: Order) -> QuerySet[Any]:
    if order.format != "judgments":
        return ledger.weighed(project)
    votes = ledger.standing(project)
    return votes if order.selection.include_excluded else votes.exclude(annotator__status=Annotator.Status.EXCLUDED)


def _labellers(votes: QuerySet[Any]) -> list[tuple[str, str, str]]:
    groups = votes.values(labeller=LABELLER).annotate(cast=Sum("count"), named=Count("annotator", distinct=True))
    return [(one["labeller"], f"{one['cast']:,}", f"{one['named']:,}") for one in groups.order_by("-cast", "labeller")]


def _alpha(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _plain(value: object) -> str:
    """Users' text stays text in Markdown."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(str(value).split()))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
