"""Loads a project's samples a page at a time: imported conversations, and votes that chose a tool call."""

import json
from collections.abc import Iterator

from django.db.models import Count, Max, OuterRef, Q, QuerySet, Subquery, Sum, TextField, Value
from django.db.models.functions import Coalesce, NullIf

from annotations import ledger
from annotations.keys import content_key
from annotations.models import Judgment, PreferencePair, Response
from annotations.models.comparisons import RESPONSE_PARTS, response_messages
from routing.controller.conversations.transcripts import Transcript, default_group, read_transcript
from routing.controller.engine.samples import Sample
from routing.controller.models import Conversation, superseded
from tiebreak.db import bulk
from tiebreak.embedded_json import decode
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project

# An agent's conversation may run to megabytes.
PAGE_SIZE = 100
PAIR_FIELDS = ("comparison__prompt__text", "comparison__prompt__chat", "comparison__prompt__tools", "chosen__model")
RESPONSE_FIELDS = tuple(f"{side}__{part}" for side in ("chosen", "rejected") for part in RESPONSE_PARTS)


def stored_samples(project: Project) -> Iterator[Sample]:
    """Yield the samples in the same order each time: imported conversations, then preference pairs from votes."""
    return (sample for _, sample in sourced_samples(project))


def sourced_samples(project: Project) -> Iterator[tuple[int | None, Sample]]:
    """Yield each of `stored_samples` after the primary key of its conversation, or None if it comes from votes."""
    for page in bulk.pages(_conversations(project), "key", "body", size=PAGE_SIZE):
        for pk, key, body in page:
            yield from ((pk, sample) for sample in Transcript.loads(body).samples(key))
    # An import leaves a row's metadata with its vote, if it has one.
    votes = Judgment.objects.filter(comparison=OuterRef("comparison"), metadata__contains='"tools":').order_by("pk")
    own = NullIf("comparison__metadata", Value(""), output_field=TextField())
    pairs = _pairs(project).annotate(metadata=Coalesce(Subquery(votes.values("metadata")[:1]), own))
    for page in bulk.pages(pairs, "metadata", *PAIR_FIELDS, *RESPONSE_FIELDS, size=PAGE_SIZE):
        for _, *fields in page:
            yield from ((None, sample) for sample in _pair_samples(*fields))


def votes_on_calls(project: Project) -> QuerySet[Judgment]:
    """Return the votes and rulings from which a refit may make a pair that chose a tool call."""
    calling = Response.objects.filter(project=project).exclude(tool_calls="")
    on_calls = Q(comparison__response_a__in=calling) | Q(comparison__response_b__in=calling)
    heard = ledger.is_counted(project) & ~Q(annotator__in=ledger.struck_out(project))
    return ledger.standing(project).filter(on_calls, heard | Q(ledger.IS_RULING, copy_of=None))


def count_samples(project: Project) -> int:
    """Count the samples without reading any, for showing progress."""
    return (_conversations(project).aggregate(total=Sum("samples"))["total"] or 0) + _pairs(project).count()


def data_revision(project: Project) -> str:
    """Return a hash that changes whenever `stored_samples` would."""
    imported = Conversation.objects.filter(project=project).aggregate(Count("pk"), Max("pk"))
    revision = content_key(str(imported))
    for page in bulk.pages(_pairs(project), "chosen_id"):
        revision = content_key(revision, str(page))
    return revision


def _conversations(project: Project) -> QuerySet[Conversation]:
    return Conversation.objects.filter(~superseded(), project=project)


def _pairs(project: Project) -> QuerySet[PreferencePair]:
    calling = Response.objects.filter(project=project).exclude(tool_calls="")
    return PreferencePair.objects.filter(chosen__in=calling, model_labelled=False, comparison__prompt__has_text=True)


def _pair_samples(
    metadata: str | None, text: str, chat: str, tools: str, model: str, *responses: str
) -> Iterator[Sample]:
    chosen, rejected = response_messages(*responses[:3])[0], response_messages(*responses[3:])[0]
    prompt = json.loads(chat) if chat else [{"role": "user", "content": text}]
    row = {"messages": prompt, "chosen": chosen, "rejected": rejected, "source_model": model}
    about = decode(metadata or "")
    # Metadata is free in form, so its tools may be anything. Pictures are stored already, and go by their keys.
    for attempt in (row | {"tools": tools or (about.get("tools") if isinstance(about, dict) else None)}, row):
        try:
            transcript = read_transcript(attempt, "", lambda key, place: key)
        except BadInput:
            continue
        # Pairs on one prompt, or about the same pictures, stay on one side of a split.
        transcript.group = default_group(transcript.messages[:-1], chat or text)
        yield from transcript.samples()
        return
