"""A report as HTML that runs no script and loads nothing, and as Markdown for a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.resources import files

from annotations.votes import list_omissions
from learning.compare.engine import sentences
from learning.compare.engine.question import Loss, Reason, Report, Result, Why
from learning.compare.engine.sentences import span
from tiebreak.text import percent, printable, shorten

STYLE = files("learning.compare.engine").joinpath("page.css").read_text("utf-8")
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
TICKS = (0, 25, 50, 75, 100)
MARKDOWN_SLICES = 30
MARKDOWN_SYNTAX = re.compile(r"[\\`*_{}\[\]<>|~&$!]")
# GitHub would turn these into a mention, a reference to an issue or a link.
AUTOLINK = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)")


def render_page(report: Report, source: str) -> str:
    """Return the report as a whole document. `source` names the project or the file."""
    title = escape(f"{report['a']} against {report['b']}")
    return (
        '<!doctype html><html lang="en" class="cr-page"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="robots" content="noindex">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}"><title>{title} · Tiebreak</title></head>'
        f'<body><main><header><p class="cr-brand">Tiebreak · <bdi>{escape(source)}</bdi></p><h1>{title}</h1></header>'
        f"{render_body(report)}<footer>As of {datetime.now(UTC):%Y-%m-%d %H:%M} UTC.</footer></main></body></html>"
    )


def render_body(report: Report) -> str:
    """Return the report for a page to hold. It brings its own style."""
    return f'<style>{STYLE}</style><div class="cr">{"".join(_parts(report))}</div>'


def _parts(report: Report) -> Iterator[str]:
    has_loss = any(one["verdict"] == "worse" for one in sentences.parts(report))
    tone = "mixed" if has_loss and report["verdict"] != "worse" else report["verdict"]
    check = (
        f"<p><b>{sentences.outcome(report['check'])}.</b> {escape(report['check']['reason'])}</p>"
        if "check" in report
        else ""
    )
    yield (
        f'<section class="cr-verdict cr-{tone}"><h2>{escape(sentences.headline(report))}</h2>'
        f"<p>{escape(sentences.evidence(report))}</p>{check}</section>"
    )
    yield from (f'<p class="cr-warning" role="note">{escape(warning)}</p>' for warning in report["warnings"])
    if not report["votes"]:
        return
    yield _section(f"How often {report['a']} wins", report["method"], _plot(report))
    if explained := sentences.explanation(report):
        about = "Each has its share of the variance of the overall vote. Criteria that go together split theirs."
        yield _section("What explains the overall vote", about, f"<p>{escape(explained)}</p>")
    if "why" in report and report["why"]["prompts_read"]:
        yield from _why(report, report["why"])
    yield _voters(report)
    rows = [(f"{one['votes']:,} {one['why']}", one["remedy"]) for one in report["left_out"]]
    items = "".join(f'<li>{escape(what)}. <span class="cr-quiet">{escape(remedy)}</span></li>' for what, remedy in rows)
    yield _section(
        "What was left out", "", f"<ul>{items}</ul>" if items else "<p>Every vote between the two counts.</p>"
    )


def _section(title: str, about: str, body: str) -> str:
    intro = f'<p class="cr-quiet">{escape(about)}</p>' if about else ""
    return f"<section><h2>{escape(title)}</h2>{intro}{body}</section>"


def _plot(report: Report) -> str:
    """Draw each interval on one scale, with the band within which the two count as the same."""
    margin = 100 * report["margin"]
    backdrop = f'<rect x="{50 - margin:g}%" width="{2 * margin:g}%" height="100%"/>' + "".join(
        f'<line class="{"cr-half" if tick == 50 else "cr-grid"}" x1="{tick}%" x2="{tick}%" y2="100%"/>'
        for tick in TICKS
    )

    def row(label: str, result: Result) -> str:
        low, high, rate = (percent(result[name]) for name in ("low", "high", "win_rate"))
        marks = f'<line class="cr-bar" x1="{low}" x2="{high}" y1="50%" y2="50%"/><circle cx="{rate}" cy="50%" r="4"/>'
        return (
            f'<tr class="cr-{result["verdict"]}"><th scope="row"><bdi>{escape(label)}</bdi></th>'
            f'<td class="cr-track"><svg aria-hidden="true">{backdrop}{marks * bool(result["votes"])}</svg></td>'
            f'<td class="cr-rate">{rate}</td><td class="cr-span">{span(result)}</td>'
            f'<td class="cr-count">{result["prompts"]:,}</td><td><mark>{result["verdict"]}</mark></td></tr>'
        )

    groups = [row("All", report)]
    parts = sentences.parts(report)
    for field in dict.fromkeys(one["by"] for one in parts):
        # The worst first, since that is what a reader has come for.
        slices = sorted((one for one in parts if one["by"] == field), key=_worst_first)
        heading = f'<tr class="cr-field"><th scope="rowgroup" colspan="6">By <bdi>{escape(field)}</bdi></th></tr>'
        groups.append(heading + "".join(row(one["value"], one) for one in slices))
    labels = "".join(f'<text x="{tick}%" y="75%">{tick}%</text>' for tick in TICKS)
    return (
        '<table class="cr-plot"><thead><tr><th scope="col">Votes</th>'
        f'<th scope="col" class="cr-track"><svg role="img" aria-label="Plot of the intervals">{labels}</svg></th>'
        '<th scope="col" class="cr-rate">Win rate</th><th scope="col" class="cr-span">Interval</th>'
        '<th scope="col" class="cr-count">Prompts</th><th scope="col">Verdict</th></tr></thead>'
        f"{''.join(f'<tbody>{group}</tbody>' for group in groups)}</table>"
        f'<p class="cr-quiet">Within the shaded band of {margin:g} points each way, the two count as the same.</p>'
    )


def _worst_first(result: Result) -> tuple[bool, float]:
    return result["verdict"] != "worse", 1 if result["win_rate"] is None else result["win_rate"]


def _why(report: Report, why: Why) -> Iterator[str]:
    about = (
        "Voters tend to like long and formatted responses. If this is far from the win rate, style explains the gap."
    )
    yield _section("At equal length and style", about, f"<p>{escape(sentences.equal_style(report, why))}</p>")
    if why["leads"]:
        rows = [(", ".join(one["words"]), f"{one['prompts']:,}", percent(one["win_rate"])) for one in why["leads"]]
        title = f"Leads: words in the prompts on which {report['a']} does badly"
        yield _section(title, sentences.LEADS_ARE_LEADS, _table(("Words", "Prompts", "Win rate"), rows))
    if why["losses"]:
        losses = "".join(_loss(report, loss, is_open=not at) for at, loss in enumerate(why["losses"]))
        yield _section(f"Where {report['a']} lost most clearly", "", losses)


def _loss(report: Report, loss: Loss, *, is_open: bool) -> str:
    blocks = [("Prompt", loss["prompt"]), (report["a"], loss["response_a"]), (report["b"], loss["response_b"])]
    quoted = "".join(
        f'<div><h3><bdi>{escape(name)}</bdi></h3><pre dir="auto" tabindex="0">{escape(text) or "(empty)"}</pre></div>'
        for name, text in blocks
    )
    reasons = "".join(
        f'<li><q dir="auto">{escape(one["text"])}</q> <span class="cr-quiet">{escape(_vote(report, one))}</span></li>'
        for one in loss["reasons"]
    )
    start = shorten(loss["prompt"], 110)
    title = f'<bdi>{escape(start)}</bdi><span class="cr-quiet">{sentences.share_of_votes(loss)}</span>'
    return (
        f"<details{' open' * is_open}><summary>{title}</summary>"
        f'<div class="cr-texts">{quoted}</div>{f"<h3>Reasons</h3><ul>{reasons}</ul>" * bool(reasons)}</details>'
    )


def _vote(report: Report, reason: Reason) -> str:
    preferred = {"a": report["a"], "b": report["b"]}.get(reason["preferred"], "neither")
    return f"Preferred {preferred}" + f"; {report['a']} was on the {reason['a_shown']}" * bool(reason["a_shown"]) + "."


def _voters(report: Report) -> str:
    about = f"{report['a']} won {report['wins']:,}, tied {report['ties']:,} and lost {report['losses']:,}. "
    if not report["voters"]:
        return _section("Who voted", about + "The votes are anonymous.", "")
    shown = len(report["voters"])
    about += f"Annotators: {report['annotators']:,}" + f"; these {shown} voted most" * (shown < report["annotators"])
    rows = [
        (
            one["name"] + " (model-labelled)" * (one["kind"] == "model"),
            *(f"{one['votes']:,}", f"{one['weight']:.2f}", percent(one["win_rate"])),
        )
        for one in report["voters"]
    ]
    return _section("Who voted", f"{about}.", _table(("Annotator", "Votes", "Weight", "Win rate"), rows))


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f'<th scope="col">{column}</th>' for column in columns)
    body = "".join(
        f'<tr><th scope="row"><bdi>{escape(first)}</bdi></th>{"".join(f"<td>{cell}</td>" for cell in rest)}</tr>'
        for first, *rest in rows
    )
    return f'<table class="cr-list"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def render_markdown(report: Report) -> str:
    """Return a summary for a pull request. It quotes no prompt, response or reason."""
    blocks = [f"### {_as_text(sentences.headline(report))}", _as_text(sentences.evidence(report))]
    if check := report.get("check"):
        blocks.append(f"**{sentences.outcome(check)}.** {_as_text(check['reason'])}")
    if slices := sorted(sentences.parts(report), key=_worst_first):
        rows = ["| Slice | Win rate | Interval | Prompts | Verdict |", "|---|--:|--:|--:|---|"]
        for one in slices[:MARKDOWN_SLICES]:
            verdict = "**worse**" if one["verdict"] == "worse" else one["verdict"]
            name = _as_text(f"{one['by']}: {one['value']}")
            rows.append(f"| {name} | {percent(one['win_rate'])} | {span(one)} | {one['prompts']:,} | {verdict} |")
        rest = len(slices) - MARKDOWN_SLICES
        blocks += ["\n".join(rows), f"These are the worst. There are {rest:,} more." * (rest > 0)]
    notes = list(filter(None, [sentences.explanation(report), *report["warnings"]]))
    if "why" in report and report["why"]["equal_style"]:
        notes.insert(0, sentences.equal_style(report, report["why"]))
    if report["left_out"] and report["votes"]:
        notes.append(f"Votes left out: {list_omissions(report['left_out'])}.")
    blocks.append("\n".join(f"- {_as_text(note)}" for note in [*notes, report["method"]]))
    return "\n\n".join(filter(None, blocks))


def _as_text(text: str) -> str:
    """Escape a line, so that a model's or a slice's name cannot become markup, a link or a mention."""
    line = AUTOLINK.sub("\N{WORD JOINER}", MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(" ".join(text.split()))))
    return re.sub(r"^(\d*)([-+#.)])(?= )", r"\1\\\2", line)
