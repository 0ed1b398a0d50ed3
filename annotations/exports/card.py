"""The dataset card: what an export holds, counted as its rows go by, how it was chosen and who labelled it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import groupby, repeat
from pathlib import PurePath
from typing import Any

from django.db.models import Case, Count, QuerySet, Sum, Value, When

from annotations import ledger
from annotations.exports.formats import FORMATS
from annotations.exports.options import ExportOptions
from annotations.exports.selection import CONTRADICTED, INCOMPLETE, VETOED, Item, Selection
from annotations.models import Annotator, Question
from annotations.options import TaskOptions
from annotations.splits.sides import Split
from annotations.votes import Omission, Purpose, list_omissions
from tiebreak.projects.models import Project
from tiebreak.projects.options import current
from tiebreak.text import shorten

STRENGTHS = ("Tied", "Slight", "Clear", "Strong")
DROPS = {
    "empty_chosen": "with an empty chosen response",
    "empty_rejected": "with an empty rejected response",
    "response_images": "with a picture in a response or a tool's result",
    VETOED: "whose winner lost on a veto criterion",
    CONTRADICTED: "with a rewrite that the votes, or another rewrite, put below the response that it replaces",
    INCOMPLETE: "whose ranking lacks the vote on some pair",
}
LABELLER = Case(
    When(metadata__contains='"simulated":true', then=Value("Simulated")),
    When(purpose=Purpose.RULING, then=Value("Curators' rulings")),
    When(annotator__kind=Annotator.Kind.MODEL, then=Value("Model-labelled")),
    When(annotator=None, then=Value("Not stated")),
    default=Value("People"),
)


class DroppedRows(Counter[str]):
    """The numbers of rows that were dropped, by the keys of `DROPS`."""

    def without(self, items: Iterable[Item], selection: Selection) -> Iterator[Item]:
        """Yield the rows that stay, and count the others. An empty chosen response would teach a model silence."""
        for item in items:
            if item.dropped:
                self[item.dropped] += 1
            elif item.chosen == 0:
                self["empty_chosen"] += 1
            elif item.rejected == 0 and selection.drop_empty_rejected:
                self["empty_rejected"] += 1
            elif item.has_unread_picture and selection.drop_response_images:
                self["response_images"] += 1
            else:
                yield item

    def reasons(self) -> list[str]:
        return [f"{self[name]:,} {why}" for name, why in DROPS.items() if self[name]]


@dataclass
class Contents:
    """Counts of the rows in one file."""

    # Prompts, models and lengths are counted only for a card, since a set of prompts grows with the export.
    for_card: bool = False
    strengths: Counter[int] = field(default_factory=Counter)
    prompts: set[int] = field(default_factory=set)
    # Responses, by their model and by whether they are "chosen", "rejected" or "listed" in a vote.
    models: Counter[tuple[str, str]] = field(default_factory=Counter)
    # Pairs, by their longer side: "chosen", "rejected" or "neither".
    longer: Counter[str] = field(default_factory=Counter)
    empty_rejected: int = 0
    model_labelled: int = 0
    unread_pictures: int = 0
    # Rewrites, by their writer.
    writers: Counter[str] = field(default_factory=Counter)

    def add(self, item: Item) -> None:
        self.strengths[item.strength] += 1
        self.empty_rejected += item.rejected == 0
        self.model_labelled += item.model_labelled
        self.unread_pictures += item.has_unread_picture
        if item.writer:
            self.writers[item.writer] += 1
        if not self.for_card:
            return
        if item.has_prompt:
            self.prompts.add(hash(repr(item.chat)))
        roles = [role for role, size in (("chosen", item.chosen), ("rejected", item.rejected)) if size is not None]
        for model, role in zip(item.models, roles or repeat("listed"), strict=False):
            if not (item.writer and role == "chosen"):
                self.models[model or "", role] += 1
        if item.chosen is not None and item.rejected is not None:
            lead = item.chosen - item.rejected
            self.longer["chosen" if lead > 0 else "rejected" if lead < 0 else "neither"] += 1


@dataclass(frozen=True)
class WrittenFile:
    name: str
    split: str
    contents: Contents
    sha256: str
    # Its value of the field that the export is split by, and how its name spells that.
    value: str = ""
    label: str = ""

    @property
    def rows(self) -> int:
        return self.contents.strengths.total()


def dataset_card(
    project: Project,
    options: ExportOptions,
    fit: Mapping[str, Any],
    files: Sequence[WrittenFile],
    left_out: Sequence[Omission],
    dropped: DroppedRows,
    split: Split | None,
) -> str:
    """Return the card as Markdown, with the header by which Hugging Face finds the splits in a README.md."""
    counts = [(_escaped(one.name), *(f"{count:,}" for count in _counts(one)), f"`{one.sha256}`") for one in files]
    chosen = [(each.name, getattr(options.selection, each.name)) for each in fields(options.selection)]
    filters = [
        (f"`{name}`", _escaped(", ".join(value) if isinstance(value, list) else value))
        for name, value in chosen
        if value or name == "seed"
    ]
    if options.format == "judgments":
        votes = ledger.listed(project, include_excluded=options.selection.include_excluded)
    else:
        votes = ledger.weighed(project, options.selection.criterion)
    votes = votes.filter(options.scope)
    alphas = (_alpha(fit["crowd"].get(name)) for name in ("alpha", "trusted_alpha"))
    parts = [
        f"---\nconfigs: {json.dumps(_configs(files))}\n---",
        f"# {_escaped(project.name)}: {options.format}",
        f"{FORMATS[options.format].description}. Exported by Tiebreak at data revision `{fit['revision']}`.",
        *_question(project, options.selection.criterion),
        "## Files",
        _table(("File", "Rows", "Prompts", *STRENGTHS, "SHA-256"), counts),
        *(_slices(options.selection.by, files) if options.selection.by else []),
        *([" ".join([split.summary, *split.warnings()])] if split else []),
        *(["Each row's `comparison_id` is the id of its comparison in the project."] if options.with_ids else []),
        "## Filters and sampling",
        _table(("Option", "Value"), filters),
        "## Dropped",
        f"Votes left out: {list_omissions(left_out) or 'none'}.",
        *_vetoes(project, options, dropped),
        *(
            [f"Rankings dropped for lack of the vote on some pair: {dropped[INCOMPLETE]:,}."]
            if dropped[INCOMPLETE]
            else []
        ),
        *([] if FORMATS[options.format].lists_votes else _training_facts(files, dropped)),
        "## Models",
        _table(("Model", "Responses in the rows", "Chosen", "Rejected"), _models(files)),
        *_rewrites(files),
        "## Who labelled",
        "The votes that this format draws on, before filters and sampling, as the data describes them.",
        _table(("Labels", "Votes", "Annotators"), _labellers(votes)),
        *_rankings(votes),
        *_settled_rows(project, files),
        "## Imports",
        "Where those votes came from. A vote that several imports brought counts for the first.",
        _table(("Import", "Files", "Date", "Votes"), _imports(project, votes)),
        "## Agreement",
        "Krippendorff's alpha (ordinal, on A, neither or B) over the whole project is {} for the votes that count, "
        "and {} for those with a trust weight of a half or more.".format(*alphas),
        *(["Those figures are for the overall question."] if options.selection.criterion else []),
    ]
    return "\n\n".join(parts) + "\n"


def _configs(files: Sequence[WrittenFile]) -> list[dict[str, Any]]:
    """Give each slice a configuration of its own, since a row may be in several."""
    return [
        {"config_name": label, "data_files": [{"split": one.split or "train", "path": one.name} for one in its]}
        for label, its in groupby(files, lambda one: one.label or "default")
    ]


def _question(project: Project, criterion: str) -> Iterator[str]:
    if criterion:
        asked = Question.objects.filter(project=project, name=criterion).values_list("text", flat=True).first()
        question = f": {_escaped(asked)}" if asked else "."
        yield f"In place of the overall vote, the rows follow the criterion {_escaped(criterion)}{question}"


def _vetoes(project: Project, options: ExportOptions, dropped: DroppedRows) -> Iterator[str]:
    if (names := TaskOptions.of(project).vetoes) and options.format != "judgments":
        yield (
            f"A response that lost on {_escaped(' or '.join(names))} is nowhere the better one. "
            f"Dropped by this veto: {dropped[VETOED]:,}."
        )


def _rewrites(files: Sequence[WrittenFile]) -> Iterator[str]:
    if writers := sum((one.contents.writers for one in files), Counter[str]()):
        yield (
            f"Rows whose chosen response is a rewrite that a curator accepted: {writers.total():,}. They count for no "
            f"model, and `written_by` names the writer. Writers: {len(writers):,}."
        )


def _rankings(votes: QuerySet[Any]) -> Iterator[str]:
    found = votes.exclude(ranking="").aggregate(cast=Sum("count"), rankings=Count("ranking", distinct=True))
    if found["rankings"]:
        yield (
            f"Rankings among them: {found['rankings']:,}, which imply {found['cast']:,} of the votes. "
            "The votes of one ranking are one witness, and are not independent."
        )


def _slices(by: str, files: Sequence[WrittenFile]) -> Iterator[str]:
    yield "Each file holds one slice. A row is in every slice that has a vote for it."
    yield _table(("File", _escaped(by)), ((_escaped(one.name), _escaped(one.value)) for one in files))


def _counts(file: WrittenFile) -> list[int]:
    return [file.rows, len(file.contents.prompts), *(file.contents.strengths[at] for at in range(len(STRENGTHS)))]


def _training_facts(files: Sequence[WrittenFile], dropped: DroppedRows) -> Iterator[str]:
    """Yield the paragraphs on empty responses and on length, which a trainer may learn in place of quality."""
    yield f"Rows dropped before sampling and splitting: {'; '.join(dropped.reasons()) or 'none'}."
    yield f"Rows kept with an empty rejected response: {sum(one.contents.empty_rejected for one in files):,}."
    if unread := sum(one.contents.unread_pictures for one in files):
        yield f"Rows kept with a picture in a response or a tool's result, which TRL cannot train on: {unread:,}."
    longer = sum((one.contents.longer for one in files), Counter[str]())
    if pairs := longer.total():
        yield "## Length"
        yield (
            f"The chosen response is the longer, in characters, in {longer['chosen']:,} of {pairs:,} pairs "
            f"({longer['chosen'] / pairs:.1%}). It is the shorter in {longer['rejected']:,}, "
            f"and as long in {longer['neither']:,}."
        )


def _models(files: Sequence[WrittenFile]) -> Iterator[tuple[str, ...]]:
    found = sum((one.contents.models for one in files), Counter[tuple[str, str]]())
    for model in sorted({model for model, _ in found}):
        chosen, rejected, listed = (found[model, role] for role in ("chosen", "rejected", "listed"))
        yield _escaped(model) or "Not stated", f"{chosen + rejected + listed:,}", f"{chosen:,}", f"{rejected:,}"


def _imports(project: Project, votes: QuerySet[Any]) -> Iterator[tuple[str, ...]]:
    cast = dict(votes.order_by().values_list("batch").annotate(cast=Sum("count")))
    for pk, files, published in project.imports.order_by("pk").values_list("pk", "files", "published"):
        if pk in cast and published:
            # A card is passed on, and folders tell of the machine that the files were on.
            names = ", ".join(PurePath(name).name for name in files.split(", "))
            yield str(pk), _escaped(shorten(names, 200)), f"{published:%Y-%m-%d}", f"{cast[pk]:,}"
    if None in cast:
        yield "None", "Cast in the project", "", f"{cast[None]:,}"


def _labellers(votes: QuerySet[Any]) -> list[tuple[str, str, str]]:
    groups = votes.values(labeller=LABELLER).annotate(cast=Sum("count"), named=Count("annotator", distinct=True))
    return [(one["labeller"], f"{one['cast']:,}", f"{one['named']:,}") for one in groups.order_by("-cast", "labeller")]


def _settled_rows(project: Project, files: Sequence[WrittenFile]) -> Iterator[str]:
    if rows := sum(one.contents.model_labelled for one in files):
        judges = ledger.settling(project).order_by("annotator__name").values_list("annotator__name", flat=True)
        yield (
            f"Beside those, {rows:,} rows are model-labelled, and have `model` as their `annotator_kind`. Judge models "
            f"({_escaped(', '.join(judges.distinct()))}) settled them, at a promised agreement with people of "
            f"{current(project)['settle_agreement']:.0%}."
        )


def _alpha(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _escaped(value: object) -> str:
    """Escape users' text, so that it stays text in Markdown."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(str(value).split()))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
