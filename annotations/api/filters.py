"""The query parameters of the lists."""

from django.db.models import F, Q, QuerySet
from django_filters import CharFilter, ChoiceFilter, FilterSet, NumberFilter

from annotations.models import Annotator, Comparison, Judgment
from annotations.models.votes import WON_BY
from annotations.vocabulary import ANNOTATORS, CATEGORIES, FLAGS, MODELS
from annotations.votes import Purpose, Quality, choices
from tiebreak.api.filters import FlagFilter, IdFilter, NameFilter, SearchFilter, TimeFilter


class PromptFilter(FilterSet):  # type: ignore[misc]
    category = NameFilter(CATEGORIES)
    external_id = CharFilter()
    search = SearchFilter("text")


class ComparisonFilter(FilterSet):  # type: ignore[misc]
    prompt = IdFilter()
    category = NameFilter(CATEGORIES, "prompt__category")
    external_id = CharFilter()
    search = SearchFilter("prompt__text")
    model = NameFilter(MODELS, method="with_model", help_text="On either side.")
    open = FlagFilter(method="short_of_votes", help_text="Whether it still wants votes.")

    def with_model(self, rows: QuerySet[Comparison], name: str, model: str) -> QuerySet[Comparison]:
        return rows.filter(Q(response_a__model=model) | Q(response_b__model=model))

    def short_of_votes(self, rows: QuerySet[Comparison], name: str, short: bool) -> QuerySet[Comparison]:
        return rows.filter(votes__lt=F("wanted")) if short else rows.filter(votes__gte=F("wanted"))


class JudgmentFilter(FilterSet):  # type: ignore[misc]
    comparison = IdFilter()
    annotator = NameFilter(ANNOTATORS, "annotator__name")
    category = NameFilter(CATEGORIES)
    purpose = ChoiceFilter(choices=choices(Purpose))
    quality = ChoiceFilter(choices=choices(Quality))
    winner = ChoiceFilter(choices=[(name, name) for name in WON_BY], method="won_by")
    superseded = FlagFilter(help_text="False leaves out votes that were revised.")
    since = TimeFilter("time", "gte")
    before = TimeFilter("time", "lt")

    def won_by(self, rows: QuerySet[Judgment], name: str, winner: str) -> QuerySet[Judgment]:
        return rows.filter(WON_BY[winner])


class AnnotatorFilter(FilterSet):  # type: ignore[misc]
    name = CharFilter()
    search = SearchFilter("name")
    kind = ChoiceFilter(choices=Annotator.Kind.choices)
    status = ChoiceFilter(choices=Annotator.Status.choices)
    reviewed = FlagFilter()
    flag = NameFilter(FLAGS, method="with_flag", max_length=32, help_text="Such as one_sided or too_fast.")
    min_risk = NumberFilter("profile__risk", "gte", min_value=0, max_value=1)

    def with_flag(self, rows: QuerySet[Annotator], name: str, flag: str) -> QuerySet[Annotator]:
        return rows.filter(profile__flags__icontains=f'"{flag}"')


class PairFilter(FilterSet):  # type: ignore[misc]
    category = NameFilter(CATEGORIES, "comparison__prompt__category")
    chosen_model = NameFilter(MODELS, "chosen__model")
    rejected_model = NameFilter(MODELS, "rejected__model")
    min_margin = NumberFilter("margin", "gte", min_value=0, max_value=3)
    min_probability = NumberFilter("probability", "gte", min_value=0, max_value=1)
