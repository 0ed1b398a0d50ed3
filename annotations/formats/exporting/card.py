"""The dataset card: what an export holds, how it was chosen and who labelled it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import PurePath
from typing import Any

from django.db.models import Case, Count, QuerySet, Sum, Value, When

from annotations import ledger
from annotations.formats.exporting import FORMATS
from annotations.formats.exporting.contents import Empties, Written
from annotations.formats.exporting.options import Order
from annotations.models import Annotator
from annotations.splits.sides import Split
from annotations.votes import Omission, Purpose, list_omissions
from tiebreak.projects.models import Project
from tiebreak.text import shorten

STRENGTHS = ("Tied", "Slight", "Clear", "Strong")
LABELLER = Case(
    When(metadata__contains='"simulated":true', then=Value("Simulated")),
    When(purpose=Purpose.RULING, then=Value("Curators' rulings")),
    When(annotator__kind=Annotator.Kind.MODEL, then=Value("Model-labelled")),
    When(annotator=None, then=Value("Not stated")),
    default=Value("People"),
)


def dataset_card(
    project: Project,
    order: Order,
    fit: Mapping[str, Any],
    files: Sequence[Written],
    left_out: Sequence[Omission],
    empties: Empties,
    split: Split | None,
) -> str:
    """Markdown, with the header by which Hugging Face finds the splits if the card is a folder's README.md."""
    splits = [{"split": one.split or "train", "path": one.name} for one in files]
    counts = [(_plain(one.name), *(f"{count:,}" for count in _counts(one)), f"`{one.sha256}`") for one in files]
    chosen = [(each.name, getattr(order.selection, each.name)) for each in fields(order.selection)]
    options = [
        (f"`{name}`", _plain(", ".join(value) if isinstance(value, list) else value))
        for name, value in chosen
        if value or name == "seed"
    ]
    alphas = (_alpha(fit["crowd"].get(name)) for name in ("alpha", "trusted_alpha"))
    parts = [
        f"---\nconfigs: {json.dumps([{'config_name': 'default', 'data_files': splits}])}\n---",
        f"# {_plain(project.name)}: {order.format}",
        f"{FORMATS[order.format].description}. Exported by Tiebreak at data revision `{fit['revision']}`.",
        "## Files",
        _table(("File", "Rows", "Prompts", *STRENGTHS, "SHA-256"), counts),
        *([" ".join([split.summary, *split.warnings()])] if split else []),
        *(["Each row's `comparison_id` is the id of its comparison in the project."] if order.with_ids else []),
        "## Filters and sampling",
        _table(("Option", "Value"), options),
        "## Dropped",
        f"Votes left out: {list_omissions(left_out) or 'none'}.",
        *([] if FORMATS[order.format].lists_votes else _training_facts(files, empties)),
        "## Models",
        _table(("Model", "Responses in the rows", "Chosen", "Rejected"), _models(files)),
        "## Who labelled",
        "The votes that this format draws on, before filters and sampling, as the data describes them.",
        _table(("Labels", "Votes", "Annotators"), _labellers(_drawn_on(project, order))),
        "## Imports",
        "Where those votes came from. A vote that several imports brought counts for the first.",
        _table(("Import", "Files", "Date", "Votes"), _imports(project, _drawn_on(project, order))),
        "## Agreement",
        "Krippendorff's alpha (ordinal, on A, neither or B) over the whole project is {} for the votes that count, "
        "and {} for those with a trust weight of a half or more.".format(*alphas),
    ]
    return "\n\n".join(parts) + "\n"


def _counts(file: Written) -> list[int]:
    return [file.rows, len(file.contents.prompts), *(file.contents.strengths[at] for at in range(len(STRENGTHS)))]


def _training_facts(files: Sequence[Written], empties: Empties) -> Iterator[str]:
    """Yield the paragraphs on empty responses and on length, which a trainer may learn in place of quality."""
    dropped = "; ".join(f"{rows:,} {why}" for why, rows in empties.reasons())
    yield f"Rows dropped before sampling and splitting: {dropped or 'none'}."
    yield f"Rows kept with an empty rejected response: {sum(one.contents.empty_rejected for one in files):,}."
    longer = sum((one.contents.longer for one in files), Counter[str]())
    if pairs := longer.total():
        yield "## Length"
        yield (
            f"The chosen response is the longer, in characters, in {longer['chosen']:,} of {pairs:,} pairs "
            f"({longer['chosen'] / pairs:.1%}). It is the shorter in {longer['rejected']:,}, "
            f"and as long in {longer['neither']:,}."
        )


def _models(files: Sequence[Written]) -> Iterator[tuple[str, ...]]:
    found = sum((one.contents.models for one in files), Counter[tuple[str, str]]())
    for model in sorted({model for model, _ in found}):
        chosen, rejected, listed = (found[model, role] for role in ("chosen", "rejected", "listed"))
        yield _plain(model) or "Not stated", f"{chosen + rejected + listed:,}", f"{chosen:,}", f"{rejected:,}"


def _imports(project: Project, votes: QuerySet[Any]) -> Iterator[tuple[str, ...]]:
    cast = dict(votes.order_by().values_list("batch").annotate(cast=Sum("count")))
    for pk, files, published in project.imports.order_by("pk").values_list("pk", "files", "published"):
        if pk in cast and published:
            # A card is passed on, and folders tell of the machine that the files were on.
            names = ", ".join(PurePath(name).name for name in files.split(", "))
            yield str(pk), _plain(shorten(names, 200)), f"{published:%Y-%m-%d}", f"{cast[pk]:,}"
    if None in cast:
        yield "None", "Cast in the project", "", f"{cast[None]:,}"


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
