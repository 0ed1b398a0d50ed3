"""The last step of all rendering: only what is listed here reaches a page."""

import nh3

_HTML = """
    a blockquote br code div em h3 h4 h5 h6 hr li ol p pre s span strong table tbody td th thead tr
    ul
"""
_MATHML = """
    math menclose mfrac mi mmultiscripts mn mo mover mpadded mphantom mprescripts mroot mrow mspace
    msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder munderover
"""
# No colours or offsets: a formula must not hide its text or draw over the page.
_MATHML_ATTRIBUTES = """
    accent accentunder columnalign display displaystyle fence form largeop linebreak linethickness
    mathvariant maxsize minsize movablelimits notation scriptlevel separator stretchy width
"""

_CLEANER = nh3.Cleaner(
    tags={*_HTML.split(), *_MATHML.split()},
    attributes={
        **{tag: {"class", "dir", "tabindex"} for tag in _HTML.split()},
        **{tag: set(_MATHML_ATTRIBUTES.split()) for tag in _MATHML.split()},
        "a": {"href", "title"},
        "ol": {"start", "dir", "class"},
        "li": {"value", "dir", "class"},
    },
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
    link_rel="noopener noreferrer nofollow",
    set_tag_attribute_values={"a": {"target": "_blank"}},
)


def sanitise(html: str) -> str:
    # Half an emoji cannot cross into the sanitiser, or out to a browser.
    return _CLEANER.clean(html.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
