"""What follows when an import of comparisons or gold appears, is retracted, or comes back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.dispatch import Signal

from annotations import criteria, demand, ledger
from annotations.adjudication import settle_twins
from annotations.changes import REFIT, pause_voting, refit_lock
from annotations.formats.answers import OTHER_SIDE
from annotations.imports import additions, duplicates, joined_pools
from annotations.imports.joined_pools import POOL
from annotations.imports.rankings import Fits, RetractedRankings
from annotations.models import Alias, Annotator, Assignment, Comparison, Gold, Judgment, Prompt, Response
from annotations.models.annotators import aliases_of
from annotations.rekeying import DERIVE
from annotations.votes import Purpose
from tiebreak.db import bulk
from tiebreak.files import provenance
from tiebreak.files.kinds import Retractor, StoredRow
from tiebreak.files.models import Import, Imported
from tiebreak.files.options import NEW, SAME
from tiebreak.jobs.queue import enqueue
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

# Sent with `batch` in the transaction that undoes its retraction. A receiver may refuse with `Conflict`.
import_restored = Signal()


def publish(batch: Import) -> None:
    """Bring the rest of the project in line with an import that is becoming visible."""
    project = batch.project
    judgments, gold = Judgment.objects.filter(batch=batch), Gold.objects.filter(batch=batch)
    Prompt.objects.filter(pk__in=provenance.linked(batch, POOL)).update(is_pool=True)
    joined_pools.release(batch)
    adopted = _adopt(batch)
    settle_revisions(project)
    # Comparisons that were there before could not show the new votes until now.
    demand.recount(project, Comparison.objects.filter(pk__in=judgments.values("comparison")).exclude(batch=batch))
    for chunk in bulk.chunks(adopted):
        demand.recount(project, Comparison.objects.filter(pk__in=chunk))
        demand.reset_wanted(project, Comparison.objects.filter(pk__in=chunk))
    for settled in (gold, judgments.filter(ledger.IS_RULING)):
        demand.reset_wanted(project, Comparison.objects.filter(pk__in=settled.values("comparison")))
    settle_twins(project)
    enqueue(REFIT, project)


def settle_revisions(project: Project) -> None:
    """Of the versions of one vote that another project's exports have brought, let only the latest stand."""
    # With the hidden ones, since the revision that a vote gave way to may just have been retracted.
    firsts = Judgment.with_hidden.filter(project=project, answer=None, revises__isnull=False)
    for keys in bulk.chunks(set(firsts.values_list("revises", flat=True))):
        imported = Judgment.objects.filter(project=project, answer=None).exclude(ledger.IS_RULING)
        versions = [*imported.filter(key__in=keys), *imported.filter(revises__in=keys).order_by("time", "pk")]
        latest = {one.revises or one.key: one for one in versions}
        changed = [one for one in versions if one.superseded == (latest[one.revises or one.key] == one)]
        bulk.update(Judgment, ["superseded"], [(not one.superseded, one.pk) for one in changed])
        demand.recount(project, Comparison.objects.filter(pk__in=bulk.listed(one.comparison_id for one in changed)))


def _adopt(batch: Import) -> list[int]:
    """Give the import those of its rows that stood on no import, and return the comparisons among them."""
    links = provenance.linked(batch, Comparison.table())
    adopted = _adopt_from(batch, Comparison, links, "row")
    for model in (Judgment, Gold):
        adopted += _adopt_from(batch, Comparison, model.with_hidden.filter(batch=batch), "comparison")
    for part, field in ((Response, "response_a"), (Response, "response_b"), (Prompt, "prompt")):
        _adopt_from(batch, part, Comparison.with_hidden.filter(batch=batch), field)
    return adopted


def _adopt_from(batch: Import, model: type[Imported], rows: QuerySet[Any], field: str) -> list[int]:
    """Give the import the rows of `model` that `field` names and that stand on no import. Return their ids."""
    loose = model.with_hidden.filter(project=batch.project, batch=None)
    if not loose.exists():
        return []
    # Voters may be waiting, so start from the import's rows. Pools can have drawn millions that stand on none.
    named = rows.filter(Exists(loose.filter(pk=OuterRef(field)))).values_list(field, flat=True)
    for chunk in bulk.chunks(ids := sorted(set(named))):
        model.with_hidden.filter(pk__in=bulk.listed(chunk)).update(batch=batch)
    return ids


class ComparisonRetractor(Retractor):
    def __init__(self, batch: Import, identical: str = "") -> None:
        super().__init__(batch, identical)
        # The comparisons that have since come with A and B the other way round.
        self.turned: set[int] = set()
        # The keys of the prompts that were pools.
        self.pools: list[str] = []
        # The ids of the gathered pools that a retraction reaches.
        self.reached: list[int] = []
        self.additions = additions.Additions(Counter())
        # For the ranked votes in hand, by id: the stored votes that may answer for each.
        self.fits: dict[int, Fits] = {}

    def alone(self, progress: Progress) -> AbstractContextManager[None]:
        return refit_lock(self.project, progress)

    def keeps(self, model: type[Imported]) -> list[Q]:
        # Otherwise a mended file would bring an excluded annotator back as active, or a judge as a person.
        return [Q(reviewed=True) | Q(kind_corrected=True)] if model is Annotator else []

    def prepare(self) -> dict[str, Any]:
        pause_voting(self.project)
        self.reached = joined_pools.pools_reached(self.batch)
        responses = Response.objects.filter(batch=self.batch)
        drawn = Comparison.objects.filter(Q(response_a__in=responses) | Q(response_b__in=responses), batch=None)
        comparisons = Q(comparison__in=provenance.brought_by(self.batch, Comparison)) | Q(comparison__in=drawn)
        # What Tiebreak derived from the import must not keep its rows alive.
        bulk.delete(Judgment.objects.rulings().filter(comparisons).exclude(copy_of=None))
        for unvoted in bulk.slices(drawn.filter(judgments=None, gold=None)):
            bulk.delete(unvoted)
        cast = ledger.standing(self.project).filter(batch=None)
        on_gold = Q(comparison__gold__in=provenance.brought_by(self.batch, Gold))
        on_votes = Q(comparison__in=provenance.brought_by(self.batch, Judgment).values("comparison"))
        return {"votes_cast": cast.filter(comparisons | on_gold | on_votes).count()}

    def retracted(self) -> None:
        batch, project = self.batch, self.project
        additions.take_back(batch)
        joined_pools.join_again(batch, self.reached)
        # While voters wait, so that no vote lands on a hidden comparison, or meets its removal.
        bulk.delete(Assignment.objects.filter(comparison__batch=batch))
        pools = Prompt.objects.filter(pk__in=provenance.linked(batch, POOL))
        pools.exclude(Exists(provenance.standing_links(POOL))).update(is_pool=False)
        settle_revisions(project)
        judgments = Judgment.with_hidden.filter(batch=batch)
        demand.recount(project, Comparison.objects.filter(pk__in=judgments.values("comparison")))
        for settled in (Gold.with_hidden.filter(batch=batch), judgments.filter(ledger.IS_RULING)):
            demand.reset_wanted(project, Comparison.objects.filter(pk__in=settled.values("comparison")))
        demand.reset_wanted(project, self._loose())
        settle_twins(project)
        enqueue(REFIT, project)

    def update(self, model: type[Imported], rows: Sequence[StoredRow]) -> None:
        if model is Annotator or model is Response:
            kind, field = (Alias.Kind.ANNOTATOR, "name") if model is Annotator else (Alias.Kind.MODEL, "model")
            for row in rows:
                row[field] = self.aliases[kind].get(row[field], row[field])
        if model in DERIVE:
            DERIVE[model](rows)
        if model is Prompt:
            self.pools += [row["key"] for row in rows if row["is_pool"]]
        elif model is Comparison:
            stored = Comparison.with_hidden.filter(project=self.project, key__in=[row["key"] for row in rows])
            first_sides = dict(stored.values_list("key", "response_a"))
            for row in rows:
                if first_sides.setdefault(row["key"], row["response_a_id"]) != row["response_a_id"]:
                    self.turned.add(row["id"])
        elif model is Gold or model is Judgment:
            for row in (row for row in rows if row["copied_comparison_id"] in self.turned):
                _turn(row)
        if model is Comparison and self.rankings:
            self.rankings.read_comparisons(rows)
        if model is Judgment:
            self.fits = self.rankings.keep_whole(rows) if self.rankings else {}
            full = {row["key"]: row for row in rows if additions.has_parts(row)}
            self.additions.offer({pk: full[key] for key, pk in Judgment.ids_by_identity(self.project, full).items()})

    def match(self, model: type[Imported], rows: Sequence[StoredRow], taken: Iterable[int]) -> dict[int, int]:
        """Find the votes that another file has brought since the retraction."""
        if model is not Judgment:
            return {}
        self._outrank_rulings(rows)
        for row in rows:
            # `settle_revisions` decides anew.
            row["superseded"] &= row["purpose"] == Purpose.RULING
        if self.newer is None:
            return {}
        self.newer.taken.update(taken)
        columns = ("key", "response_a__key", "response_b__key", "prompt__has_text", "prompt__external_id")
        named = Comparison.with_hidden.filter(pk__in={row["comparison_id"] for row in rows})
        comparisons = {pk: facts for pk, *facts in named.values_list("pk", *columns)}
        voters = Annotator.with_hidden.filter(pk__in={row["annotator_id"] for row in rows})
        names = dict(voters.values_list("pk", "name"))
        judges = set(voters.filter(kind=Annotator.Kind.MODEL).values_list("pk", flat=True))
        self.newer.load(facts[0] for facts in comparisons.values())
        found = {}
        for row in (row for row in rows if not row["superseded"]):
            key, a, b, *prompt = comparisons[row["comparison_id"]]
            ballot, detail = duplicates.describe(key, a, b, row | {"annotator": names.get(row["annotator_id"])})
            facts = {"has_prompt": any(prompt), "is_judge": row["annotator_id"] in judges}
            if not (
                match := self.newer.take(
                    ballot,
                    detail,
                    row["count"],
                    **facts,
                    if_certain=self.identical == NEW,
                    fits=self.fits.get(row["id"]),
                )
            ):
                continue
            if not match.is_certain and self.identical != SAME:
                raise duplicates.identical_question("Nothing was restored", "a later import")
            provenance.record(self.batch, Judgment.table(), match.stored)
            if additions.has_parts(row):
                self.additions.offer(dict.fromkeys(match.stored, row))
            if match.rest:
                row["count"] = match.rest
            else:
                found[row["id"]] = match.stored[0]
        return found

    def restored(self) -> None:
        import_restored.send(Import, batch=self.batch)
        self.additions.apply(self.batch)
        pools = Prompt.ids_by_identity(self.project, self.pools).values()
        provenance.record(self.batch, POOL, pools)
        # Only an import with rows of one response counts these in its report.
        if "responses" in self.batch.report:
            provenance.record(self.batch, joined_pools.GATHERED, pools)
        # The settings, and who is heard, may have changed since the rows were copied.
        own = Comparison.objects.filter(batch=self.batch)
        demand.recount(self.project, own)
        demand.reset_wanted(self.project, own)
        publish(self.batch)
        joined_pools.join_again(self.batch, joined_pools.pools_reached(self.batch))
        demand.reset_wanted(self.project, self._loose())

    @cached_property
    def aliases(self) -> dict[str, dict[str, str]]:
        return aliases_of(self.project)

    @cached_property
    def newer(self) -> duplicates.StoredVotes | None:
        since = Q(batch__in=self.project.imports.filter(published__gt=self.batch.retracted))
        has_votes = ledger.standing(self.project).filter(since).exists()
        return duplicates.StoredVotes(self.project, since) if has_votes else None

    @cached_property
    def rankings(self) -> RetractedRankings | None:
        return RetractedRankings(self.batch) if self.newer else None

    def _loose(self) -> QuerySet[Comparison]:
        return Comparison.objects.filter(project=self.project, batch=None)

    def _outrank_rulings(self, rows: Sequence[StoredRow]) -> None:
        """Mark the import's rulings as superseded where another was made meanwhile."""
        rulings = [row for row in rows if row["purpose"] == Purpose.RULING and not row["superseded"]]
        standing = Judgment.with_hidden.filter(ledger.IS_RULING, superseded=False)
        standing = standing.filter(comparison__in=[row["comparison_id"] for row in rulings])
        ruled = set(standing.values_list("comparison", flat=True))
        for row in rulings:
            row["superseded"] = row["comparison_id"] in ruled
            ruled.add(row["comparison_id"])


def _turn(row: StoredRow) -> None:
    if "direction" in row:
        row["direction"] *= -1
    else:
        row |= {
            "preference": -row["preference"],
            "flipped": row["flipped"] if row["flipped"] is None else not row["flipped"],
            "criteria": criteria.mirrored(row["criteria"]),
            "rewritten": OTHER_SIDE[row["rewritten"]],
        }
