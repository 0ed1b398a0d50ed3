"""A comparison row in plain words, for the reader of an import's report to check."""

from typing import Any

from annotations.formats.answers import Answer
from annotations.formats.rows import ResponseRow, Row

STRENGTHS = {1: "slightly better", 2: "better", 3: "much better"}


def example_of(row: Row, record: dict[str, Any]) -> dict[str, Any]:
    """Give the prompt, which text won, and who voted; or nothing, for a row that an erasure has emptied."""
    if isinstance(row, Answer):
        return _answer(row, record)
    if not row.pairs and (row.vote or row.gold or not row.responses):
        return {}
    vote, said = row.vote, {"prompt": row.prompt.text or row.prompt.external_id}
    lead = vote.preference if vote else row.gold.direction if row.gold else 0
    if lead:
        winner, loser = row.responses[:: 1 if lead > 0 else -1]
        strength = STRENGTHS[abs(lead)] if vote and vote.graded else "better"
        said["verdict"] = f"{'A' if lead > 0 else 'B'} is {strength}"
        said |= {"won": _named(winner), "lost": _named(loser)}
    else:
        said["verdict"] = "both are bad" if vote and vote.both_bad else "a tie" if vote or row.gold else "none yet"
        said |= {f"response {letter}": _named(one) for letter, one in zip("ABCD", row.responses, strict=False)}
    if vote:
        said["voter"] = (vote.annotator or "not named") + (" (a judge model)" if vote.annotator_kind == "model" else "")
    return said


def _answer(answer: Answer, record: dict[str, Any]) -> dict[str, Any]:
    said: dict[str, Any] = {"prompt": answer.prompt.text or answer.prompt.external_id}
    if answer.responses:
        said["response"] = _named(answer.responses[0])
    if answer.ballot:
        said |= {"score (highest wins)": record.get("score"), "rank (lowest wins)": record.get("rank")}
        said["voter"] = answer.ballot.annotator or "not named"
    return said


def _named(response: ResponseRow) -> str:
    text = response.text or response.tool_calls or ("(empty)" if response.has_text else "")
    return ": ".join(filter(None, (response.model, text)))
