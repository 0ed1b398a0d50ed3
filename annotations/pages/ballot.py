"""The ballot's controls and the list of keys. Few settings shape them, so each variant is drawn once."""

from functools import lru_cache

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from annotations.options import CollectingOptions
from annotations.pages.answers import BOTH_BAD, SCALES
from annotations.pages.forms import VoteForm


def controls(options: CollectingOptions, form: VoteForm, *, skippable: bool) -> SafeString:
    context = {"form": form, "scale": SCALES[options.scale], "both_bad": BOTH_BAD, "skippable": skippable}
    return render_to_string("pages/compare/controls.html", context)


@lru_cache
def blank_controls(options: CollectingOptions, *, skippable: bool) -> SafeString:
    return controls(options, VoteForm(options), skippable=skippable)


@lru_cache
def keymap(options: CollectingOptions, *, in_round: bool, has_guidelines: bool) -> SafeString:
    context = {"options": options, "scale": SCALES[options.scale], "round": in_round, "guidelines": has_guidelines}
    return render_to_string("pages/compare/keymap.html", context)
