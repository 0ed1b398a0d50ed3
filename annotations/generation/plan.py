"""What `generate` is asked for, which responses are missing, and what they would cost."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Greatest, Length
from django.dispatch import receiver

from annotations.generation.models import Generation
from annotations.imports.retraction import import_restored
from annotations.models import Comparison, Gold, Prompt, Response
from annotations.models.annotators import aliases_of
from annotations.vocabulary import MODELS
from tiebreak.endpoints.configuration import find_endpoints
from tiebreak.endpoints.models import Endpoint, Outcome
from tiebreak.endpoints.spending import (
    EndpointEstimate,
    Estimate,
    check_cap,
    estimate_endpoint,
    picture_characters,
    total_estimate,
)
from tiebreak.errors import BadInput, Conflict
from tiebreak.files.models import Import
from tiebreak.projects.models import Project

MAX_SAMPLES = 100
HELP = {
    "endpoints": "Ask this endpoint about each prompt that its model has not answered.",
    "against": "Compare the responses only with this model's. By default they meet every other model's.",
    "samples": "The responses wanted from each endpoint to each prompt.",
}


@dataclass(frozen=True)
class Order:
    endpoints: Sequence[str]
    against: str = ""
    samples: int = 1
    max_cost: float | None = None
    retry: bool = False


class Wanted(NamedTuple):
    """One response to ask for."""

    prompt: int
    prompt_key: str
    endpoint: Endpoint
    # The record of an earlier call for it that gave nothing, if there is one.
    replaces: int | None


class Plan:
    """The calls that an order needs. Making it raises `BadInput` if the order cannot be met."""

    def __init__(self, project: Project, order: Order) -> None:
        self.project, self.order = project, order
        self.endpoints = find_endpoints(project, order.endpoints, field="endpoints")
        renamed = aliases_of(project)["model"]
        # The name that each endpoint's responses have now.
        self.models = {one.name: renamed.get(one.name, one.name) for one in self.endpoints}
        self.against = self.models.get(order.against, order.against)
        self._check()
        # In the shuffle of their keys, so that a run which stops early has covered a random sample.
        rows = answerable(project).annotate(size=Greatest(Length("text"), Length("chat")) + Length("tools"))
        self.prompts = {pk: (key, size) for key, pk, size in sorted(rows.values_list("key", "pk", "size"))}
        if not self.prompts:
            raise BadInput("The project has no prompts with text. Import a file of them first.")
        missing = [self._missing(one) for one in self.endpoints]
        self.wanted = [one for prompt in self.prompts for theirs in missing for one in theirs.get(prompt, ())]

    def estimate(self) -> Estimate:
        pictures = picture_characters(answerable(self.project), "chat")

        def of(endpoint: Endpoint) -> EndpointEstimate:
            sizes = [
                self.prompts[one.prompt][1] + pictures[one.prompt] for one in self.wanted if one.endpoint is endpoint
            ]
            earlier = Generation.objects.filter(project=self.project, endpoint=endpoint.name)
            return estimate_endpoint(endpoint, len(sizes), sum(sizes), earlier)

        return total_estimate([of(one) for one in self.endpoints])

    def _check(self) -> None:
        if not self.endpoints:
            raise BadInput("Name an endpoint to generate with.", field="endpoints")
        if not 1 <= self.order.samples <= MAX_SAMPLES:
            raise BadInput(f"Ask for 1 to {MAX_SAMPLES} samples.", field="samples")
        check_cap(self.order.max_cost, self.endpoints)
        if self.against not in self.models.values():
            MODELS.check(self.project, self.against, field="against")
        for endpoint in self.endpoints:
            others = Generation.objects.filter(project=self.project).exclude(fingerprint=endpoint.fingerprint())
            theirs = Response.objects.filter(project=self.project, model=(model := self.models[endpoint.name]))
            if imports := set(theirs.filter(pk__in=others.values("response")).values_list("batch", flat=True)):
                retract = "" if None in imports else f", or retract import {' and '.join(map(str, sorted(imports)))}"
                raise Conflict(
                    f"The responses of {model} were made with another model, system prompt or sampling, and one name "
                    f"must not mix two. Add an endpoint under a new name{retract}.",
                    field="endpoints",
                )

    def _missing(self, endpoint: Endpoint) -> dict[int, list[Wanted]]:
        responses = comparable(self.project).filter(model=self.models[endpoint.name])
        had = Counter(responses.values_list("prompt", flat=True))
        calls = Generation.objects.filter(project=self.project, endpoint=endpoint.name)
        had.update(calls.filter(is_repeat=True, response__in=responses.values("pk")).values_list("prompt", flat=True))
        again, fingerprint = defaultdict(list), endpoint.fingerprint()
        for pk, prompt, outcome, made_with in calls.filter(response=None).values_list(
            "pk", "prompt", "outcome", "fingerprint"
        ):
            if self.order.retry or outcome == Outcome.FAILED or made_with != fingerprint:
                again[prompt].append(pk)
            else:
                had[prompt] += 1
        return {
            prompt: [
                Wanted(prompt, key, endpoint, again[prompt].pop() if again.get(prompt) else None)
                for _ in range(self.order.samples - had[prompt])
            ]
            for prompt, (key, _) in self.prompts.items()
        }


@receiver(import_restored)
def refuse_mixed_models(batch: Import, **_: Any) -> None:
    """Refuse to bring back a run if another model, system prompt or sampling has generated under its name since."""
    made = Generation.objects.filter(project=batch.project)
    back = Response.objects.filter(batch=batch, pk__in=made.values("response"))
    for model in back.values_list("model", flat=True).distinct():
        theirs = Response.objects.filter(project=batch.project, model=model).values("pk")
        if made.filter(response__in=theirs).values("fingerprint").distinct().count() > 1:
            raise Conflict(
                f"Nothing was restored: {model} has since been generated with other settings. Rename it first."
            )


def answerable(project: Project) -> QuerySet[Prompt]:
    """Select the study's prompts: those with a text, but for any that came only as gold or were retracted."""
    gold = Gold.objects.filter(comparison__prompt=OuterRef("pk")).exclude(source=Gold.Source.PROMOTED)
    in_study = ~Q(Exists(gold)) | Exists(Comparison.objects.filter(prompt=OuterRef("pk"), gold=None))
    return Prompt.objects.filter(in_study, project=project, has_text=True).exclude(batch=None)


def comparable(project: Project) -> QuerySet[Response]:
    """Select the responses with texts. One without an import stays only for the votes that it has."""
    return Response.objects.filter(project=project, has_text=True).exclude(batch=None)
