"""A ranked log as one HTML file, which runs no script and loads nothing."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from annotations.formats.spellings import ON_ANNOTATORS
from annotations.slices import NONE, Where, describe_where, masked
from annotations.votes import list_omissions
from learning.plots.charts import MAX_MODELS, heat_map, interval_plot
from learning.plots.slices import slice_tables
from learning.stats.ranking.leaderboard import Ranking
from learning.stats.trust.rules import FLAGS

STYLE = files("learning.offline").joinpath("page.css").read_text("utf-8")
MAX_ANNOTATORS = 500


def render_page(name: str, report: dict[str, Any], ranking: Ranking, where: Where, *, plain: bool, named: bool) -> str:
    """Render `RankedLog.report()` for the log called `name`. People pass the page on, so it names nobody unasked."""
    if not named:
        report, where = _without_names(report, where)
    filters = f"<p>Only the votes where {escape(describe_where(where))}.</p>" if where else ""
    filters += f"<p>On the criterion {escape(report['criterion'])}.</p>" if "criterion" in report else ""
    weighed = report["annotators"] and not plain
    counting = "Votes are weighted by trust in their annotators." if weighed else "No annotator is weighted."
    columns = ", ".join(
        f"<code>{escape(column)}</code>" + f" as {field}" * (field != column)
        for field, column in report["columns"].items()
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{escape(name)} · Tiebreak</title><style>{STYLE}</style></head><body><main>"
        f'<header><p class="brand">Tiebreak</p><h1><bdi>{escape(name)}</bdi></h1>'
        f'<p class="verdict">{escape(report["verdict"] or report.get("note", ""))}</p>{filters}</header>'
        f"{_figures(report)}{''.join(_sections(report, ranking, named))}"
        f"<footer>{counting} Columns read: {columns}.</footer></main></body></html>"
    )


def _without_names(report: dict[str, Any], where: Where) -> tuple[dict[str, Any], Where]:
    """Number the annotators, and put their slices in that order, since the alphabet's would give them away."""
    aliases = {one["name"]: f"Annotator {number}" for number, one in enumerate(report["annotators"], 1)}
    aliases.setdefault(NONE, NONE)
    theirs = {one["value"]: one for one in report.get("slices", ()) if one["by"] == "annotator"}
    others = (one for one in report.get("slices", ()) if one["by"] != "annotator")
    slices = [one | {"value": masked(aliases, one["by"], one["value"])} for one in others]
    slices += [theirs[name] | {"value": alias} for name, alias in aliases.items() if name in theirs]
    annotators = [one | {"name": aliases[one["name"]]} for one in report["annotators"]]
    shown = {field: [masked(aliases, field, value) for value in values] for field, values in where.items()}
    if "annotator" in where:
        shown["annotator"] = [alias for name, alias in aliases.items() if name in where["annotator"]]
    return report | {"annotators": annotators, "slices": slices}, shown


def _figures(report: dict[str, Any]) -> str:
    figures = {"Votes counted": f"{report['votes']:,}", "Models": f"{len(report['models']):,}"}
    figures["Ties"] = f"{report['tie_probability']:.0%}"
    if everyone := report["annotators"]:
        figures["Annotators flagged"] = f"{sum(bool(one['flags']) for one in everyone):,} of {len(everyone):,}"
    return f"<dl>{''.join(f'<div><dt>{name}</dt><dd>{value}</dd></div>' for name, value in figures.items())}</dl>"


def _sections(report: dict[str, Any], ranking: Ranking, named: bool) -> Iterator[str]:
    for warning in (*report["warnings"], *report["notes"]):
        if warning.startswith(ON_ANNOTATORS) and not named:
            warning = "Some annotators' names differ only in case or punctuation, and are counted apart."
        yield f'<p class="warning" role="note">{escape(warning)}</p>'
    if models := report["models"]:
        left_out = f" Votes left out: {list_omissions(report['left_out'])}." if report["left_out"] else ""
        yield _section("Leaderboard", report["method"] + left_out, interval_plot(models))
        for by, table in slice_tables(report):
            yield _section(f"By {escape(by)}", "", table)
        which = f"Among the best {MAX_MODELS} models." if models[MAX_MODELS:] else ""
        yield _section("Head to head", which, heat_map(ranking.win_rates(MAX_MODELS)))
    if report["style"]:
        rows = [
            (one["name"].title(), f"{one['coefficient']:+.2f}", f"{one['low']:+.2f} to {one['high']:+.2f}")
            for one in report["style"]
        ]
        about = "The log-odds gained by a lead of one standard deviation. The scores have these effects taken out."
        yield _section("Style", about, _table(("Feature", "Effect", "95% interval"), rows))
    if everyone := report["annotators"]:
        flagged, others = ([one for one in everyone if bool(one["flags"]) == wanted] for wanted in (True, False))
        body = _annotators(flagged) if flagged else "<p>Nobody is flagged.</p>"
        if others:
            body += f"<details><summary>Not flagged: {len(others):,}</summary>{_annotators(others)}</details>"
        withheld = "" if named else " Names are left out, and the numbers only give this order."
        yield _section("Annotators", f"The riskiest first. A weight runs from 0, ignored, to 1.{withheld}", body)


def _section(title: str, about: str, body: str) -> str:
    intro = f'<p class="about">{escape(about)}</p>' if about else ""
    return f"<section><h2>{title}</h2>{intro}{body}</section>"


def _annotators(annotators: list[dict[str, Any]]) -> str:
    rows = [
        (f"<bdi>{escape(one['name'])}</bdi>", f"{one['votes']:,}", f"{one['weight']:.2f}", _why(one))
        for one in annotators[:MAX_ANNOTATORS]
    ]
    rest = f"<p>The first {MAX_ANNOTATORS} of {len(annotators):,}.</p>" if annotators[MAX_ANNOTATORS:] else ""
    return _table(("Annotator", "Votes", "Weight", "Why"), rows) + rest


def _why(annotator: dict[str, Any]) -> str:
    if annotator["verdict"] == "uncertain" and not annotator["flags"]:
        return "Too few votes to tell"
    flags = "".join(f"<mark>{FLAGS[flag]}</mark> " for flag in annotator["flags"])
    return flags + escape("; ".join(annotator["reasons"]))


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out cells that are HTML already."""
    head = "".join(f'<th scope="col">{column}</th>' for column in columns)
    body = "".join(
        f'<tr><th scope="row">{first}</th>{"".join(f"<td>{cell}</td>" for cell in rest)}</tr>' for first, *rest in rows
    )
    return f'<table class="list"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
