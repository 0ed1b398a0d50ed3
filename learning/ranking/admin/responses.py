"""The page of responses' strengths."""

from django.contrib import admin
from django.http import HttpRequest

from annotations.models import Response
from learning.ranking.models import Strength
from learning.ranking.options import RankingOptions
from learning.ranking.responses import ranked_responses
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import bar, link
from tiebreak.text import shorten

MAX_ROWS = 200


@admin.register(Strength)
class StrengthAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Results", "format_list_numbered", 12
    empty_text = "A response gets a strength at the first refit after a vote on it."
    change_form_template = "admin/ranking/responses.html"
    list_display = ("reply", "written_by", "asked", "strength", "votes")
    list_select_related = ("response__prompt",)
    search_fields = ("response__prompt__text", "response__model", "response__text")
    ordering = ("-value", "pk")

    @admin.display(description="response")
    def reply(self, row: Strength) -> str:
        return shorten(row.response, 48)

    @admin.display(description="model")
    def written_by(self, row: Strength) -> str:
        return row.response.model

    @admin.display(description="prompt")
    def asked(self, row: Strength) -> str:
        return shorten(row.response.prompt, 32)

    @admin.display(ordering="value")
    def strength(self, row: Strength) -> str:
        return f"{row.value:+.2f} ± {row.variance**0.5:.2f}"

    def page_context(self, request: HttpRequest, row: Strength) -> dict[str, object]:
        opened: Response = row.response
        ranked = ranked_responses(opened.prompt)
        this = next(one for one in ranked if one.response == opened)
        rows = [
            {
                "rated": one,
                "link": link(one.response, shorten(one.response, 90)),
                "error": one.variance**0.5,
                "chance": None if one is this else bar(one.beats(this), 1, f"{one.beats(this):.0%}"),
            }
            for one in ranked[:MAX_ROWS]
        ]
        beta = RankingOptions.of(row.project).reward_beta
        return {"prompt": link(opened.prompt), "rows": rows, "total": len(ranked), "beta": beta}
