"""The template filter `for_page`. Messages name a command's flags, and the admin names its own controls instead."""

import re

from django import template
from django.template.defaultfilters import stringfilter

register = template.Library()

# A value is quoted as for a shell, or ends at white space or at punctuation that ends a clause.
VALUE = r"('.*?'|\S*?)(?=[.,;]?(?:\s|$))"
CONTROLS = {
    rf"--map (\w+)={VALUE} --map (\w+)={VALUE}": r"\1 = \2 and \3 = \4 under “Columns”",
    r"--map (\w+)=(?=[.,;]?(?:\s|$))": r"\1 = “No column” under “Columns”",
    rf"--map (\w+)={VALUE}": r"\1 = \2 under “Columns”",
    r"(?<=”) --(winners|scale)": r" and --\1",
    r"--scale(?= must)": "“Scale”",
    rf"--scale {VALUE}": r"“Scale” set to \1",
    r"--vouch (\w+)": r"“\1” under “Vouch for”",
    r"--winners(?= must)": "“Winners”",
    rf"--winners {VALUE}": r"“Winners” set to \1",
    "--identical same": "“The same votes” under “Identical votes”",
    "--identical new": "“New votes” under “Identical votes”",
    "--identical": "“Identical votes”",
    "--annotator-kind": "“Votes by”",
    "--annotator NAME": "under “Annotator”",
    "--dates dmy or mdy": "“Dates”",
    "--skip-bad": "“Skip bad rows”",
    r"without --kind \w+": "as the kind “comparisons”",
    r"with --kind (\w+)": r"as the kind “\1”",
    "--drop-empty-rejected": "“Drop empty rejected responses”",
    "--fresh-split": "“Fresh split”",
    "--min-weight": "“Least weight”",
    r"\(--plain\)": "(“Count every vote alike”)",
    r" \(for rank, --min-seconds\)": "",
}


@register.filter(is_safe=True)
@stringfilter
def for_page(text: str) -> str:
    for flag, control in CONTROLS.items() if "--" in text else ():
        text = re.sub(flag, control, text)
    return text
