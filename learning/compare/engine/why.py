"""Why A wins or loses: its win rate at equal style, its clearest losses, and words that mark its bad prompts."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from annotations.votes import STRONGEST
from learning.compare.engine.direct_votes import DirectVotes, Exchange, ReadTexts
from learning.compare.engine.names import SOMEONE
from learning.compare.engine.question import EqualStyle, Lead, Loss, Reason, Why
from learning.stats.bradley_terry import sigmoid
from learning.stats.ranking.games import style_features
from learning.stats.ranking.leaderboard import fit_ranking
from learning.stats.votes import UNKNOWN, Floats, Votes, sum_by
from tiebreak.text import without_names

# Texts are read for a random sample of prompts, with about this many comparisons.
COMPARISONS_READ = 5000
LOSSES, REASONS, VOTES_READ, LEADS = 5, 5, 50, 8
MAX_TEXT = 4000
# A lead is on this many prompts at least, and this many standard errors below the other prompts.
LEAD_PROMPTS, LEAD_ERRORS = 4, 3.0
WORDS_IN_A_LEAD = 4
# Chinese and Japanese have no spaces, so each two characters in a row are a word.
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"(?=([{IDEOGRAPHS}]{{2}}))|([^\W\d_{IDEOGRAPHS}]{{3,30}})")
FUNCTION_WORD = re.compile(
    "about|and|are|but|can|did|does|for|from|ha[ds]|have|into|its|not|our|should|that|the|their|them|then|there|these|"
    "they|this|was|were|will|with|would|your?"
)


def explain(counted: DirectVotes) -> Why:
    """Explain the votes, all of which carry weight. The losses come without their texts; see `show_losses`."""
    placed = counted.take(counted.votes.prompt != UNKNOWN)
    read = placed.take(np.isin(placed.votes.prompt, _draw_prompts(placed.votes)))
    comparisons, first, comparison = np.unique(read.votes.comparison, return_index=True, return_inverse=True)
    found = counted.read(read.ids[first].tolist())
    texts = [found.get(vote) for vote in read.ids[first].tolist()]
    if not found:
        return Why(equal_style=None, losses=[], leads=[], prompts_read=0)
    _, asked, prompt = np.unique(read.votes.prompt, return_index=True, return_inverse=True)
    weight = read.weight * read.votes.count
    shares = sum_by(prompt, weight * read.votes.hard_labels(), 0) / sum_by(prompt, weight, 0)
    prompts = [one.prompt if (one := texts[at]) else "" for at in comparison[asked]]
    return Why(
        equal_style=_equal_style(read, comparison, texts) if len(comparisons) > 1 else None,
        losses=_clearest_losses(placed),
        leads=find_leads(prompts, shares),
        prompts_read=len(prompts),
    )


def _draw_prompts(votes: Votes) -> Sequence[int]:
    prompts = np.unique(votes.prompt)
    wanted = -(-len(prompts) * COMPARISONS_READ // max(np.unique(votes.comparison).size, 1))
    return list(np.random.default_rng(0).permutation(prompts)[:wanted])


def _equal_style(read: DirectVotes, comparison: np.ndarray, texts: Sequence[Exchange | None]) -> EqualStyle | None:
    """Fit the leaderboard's style control to these two models alone."""
    style = style_features([text for one in texts for text in ((one.response_a, one.response_b) if one else ("", ""))])
    sides = {"model_a": 0, "model_b": 1, "response_a": 2 * comparison, "response_b": 2 * comparison + 1}
    sides["cluster"] = read.votes.cluster
    winners = STRONGEST * np.sign(read.votes.preference)
    votes = Votes.of(winners, **sides, prompt=read.votes.conversation, count=read.votes.count, models=("a", "b"))
    ranking = fit_ranking(votes, read.weight, style=style)
    if not (features := [effect["name"] for effect in ranking.board()["style"]]):
        return None
    lead = ranking.matchup("a", "b")
    rate, low, high = sigmoid(np.array([lead["difference"], lead["low"], lead["high"]], float)).round(4).tolist()
    return EqualStyle(win_rate=rate, low=low, high=high, features=features)


def _clearest_losses(placed: DirectVotes) -> list[Loss]:
    """Return the comparisons that A lost by most, one for each prompt. More votes make a loss clearer."""
    votes, weight = placed.votes, placed.weight * placed.votes.count
    _, first, comparison = np.unique(votes.comparison, return_index=True, return_inverse=True)
    total = sum_by(comparison, weight, 0)
    lead = sum_by(comparison, weight * votes.preference, 0) / (total + 1)
    share = sum_by(comparison, weight * votes.hard_labels(), 0) / total
    lost = np.flatnonzero((lead < 0) & (share < 0.5))
    lost = lost[np.argsort(lead[lost], kind="stable")]
    clearest = lost[np.sort(np.unique(votes.prompt[first[lost]], return_index=True)[1])[:LOSSES]]
    losses = []
    for at in clearest:
        rows = np.flatnonzero(comparison == at)
        ids = placed.ids[rows[np.argsort(-weight[rows], kind="stable")][:VOTES_READ]].tolist()
        losses.append(Loss(win_rate=round(float(share[at]), 4), votes=int(votes.count[rows].sum()), vote_ids=ids))
    return losses


def find_leads(prompts: Sequence[str], shares: Floats) -> list[Lead]:
    """Return the words on whose prompts A's mean share is well below its share on the others, and under a half."""
    holders = defaultdict(list)
    for at, prompt in enumerate(prompts):
        for word in dict.fromkeys(pair or word for pair, word in WORD.findall(prompt[:MAX_TEXT].casefold())):
            holders[word].append(at)
    alike = defaultdict(list)
    for word, rows in holders.items():
        if LEAD_PROMPTS <= len(rows) < len(prompts) and not FUNCTION_WORD.fullmatch(word):
            alike[tuple(rows)].append(word)
    scored, mean, variance = [], shares.mean(), shares.var()
    for where, words in alike.items():
        size, rate = len(where), float(shares[list(where)].mean())
        # The error of a mean of so many prompts, drawn without replacement.
        error = np.sqrt(variance / size * (len(prompts) - size) / (len(prompts) - 1))
        if rate < 0.5 and mean - rate > LEAD_ERRORS * error > 0:
            lead = Lead(words=words[:WORDS_IN_A_LEAD], prompts=size, win_rate=round(rate, 4))
            scored.append(((rate - mean) / error, lead))
    return [lead for _, lead in sorted(scored, key=lambda one: one[0])[:LEADS]]


def show_losses(losses: Sequence[Loss], read: ReadTexts, hidden_names: Collection[str] = ()) -> list[Loss]:
    """Return the losses with their texts as they are stored now, and without `hidden_names` in the reasons."""
    found, shown = read([vote for loss in losses for vote in loss["vote_ids"]]), []
    for loss in losses:
        if cast := [found[vote] for vote in loss["vote_ids"] if vote in found]:
            reasons = [_reason(one, hidden_names) for one in cast if one.reason.strip()][:REASONS]
            prompt, a, b = map(_abridge, cast[0][:3])
            rate, votes = loss["win_rate"], loss["votes"]
            shown.append(Loss(win_rate=rate, votes=votes, prompt=prompt, response_a=a, response_b=b, reasons=reasons))
    return shown


def _reason(vote: Exchange, hidden_names: Collection[str]) -> Reason:
    text = without_names(vote.reason, dict.fromkeys(hidden_names, SOMEONE))
    preferred = "a" if vote.preference > 0 else "b" if vote.preference else "neither"
    return Reason(
        text=_abridge(text), preferred=preferred, a_shown={True: "left", False: "right", None: ""}[vote.a_on_left]
    )


def _abridge(text: str) -> str:
    """Keep the start and the end of a long text, since a fault may be in either."""
    if len(text) <= MAX_TEXT:
        return text
    return f"{text[: MAX_TEXT // 2]}\n[… {len(text) - MAX_TEXT:,} characters left out …]\n{text[-MAX_TEXT // 2 :]}"
