import re
from html import unescape
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotations.rendering import cpu_limit, messages
from annotations.rendering.messages import message_source, render_message, render_text, sanitise


def visible(html):
    return unescape(re.sub(r"<[^>]*>", "", html))


def elements(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def assert_inert(html):
    for tag, attributes in elements(html):
        assert tag not in {"script", "img", "style", "iframe", "svg", "input", "form", "b"}
        assert not any(name.startswith("on") for name in attributes)
        assert not {"style", "src", "id", "name"} & set(attributes)
        assert attributes.get("href", "https:").startswith(("http:", "https:", "mailto:"))


def test_a_poem_keeps_its_lines_and_indentation():
    html = render_text("Rain on the roof\n   a kettle\nthen nothing")
    assert html.count("<br>") == 2
    assert '<span class="indent">   </span>a kettle' in html


@pytest.mark.parametrize("text", ["Use a <div> here", "<!-- note -->", "[1]: https://example.org/source", "<think>"])
def test_what_markdown_would_hide_stays_visible(text):
    assert text in visible(render_text(text))


@pytest.mark.parametrize("ending", ["", "\n", "\n\n"])
def test_an_unclosed_fence_is_shown_and_named(ending):
    shown = visible(render_text("```python\nprint(1)" + ending))
    assert "print(1)" in shown
    assert "not closed" in shown
    assert "not closed" not in render_text("```python\nprint(1)\n```" + ending)


@pytest.mark.parametrize("text", ["", " \n\t"])
def test_an_empty_text_says_so(text):
    assert "Empty" in render_text(text)


def test_code_is_highlighted_and_unchanged():
    code = "\ndef f(a):\n\treturn a < 2  # $x$"
    html = render_text(f"```py\n{code}\n```")
    assert '<span class="hl-keyword">def</span>' in html
    assert visible(html).rstrip("\n") == "py" + code
    assert "hl-" not in render_text("```c\nint a" + " \n" * 9000 + "x\n```")
    assert "x = 1" in render_text("```no-such-language\nx = 1\n```")


@pytest.mark.parametrize(
    ("text", "display"),
    [
        ("so $x^2$.", "inline"),
        ("面积是$x^2$平方米", "inline"),
        (r"so \( x^2 \)", "inline"),
        ("so $$x^2$$ then", "block"),
        (r"\[x^2\]", "block"),
        ("Then:\n$$\nx^2\n- 1\n=\n0\n$$", "block"),
        ("1. Then:\n   \\[\n   x^2\n   \\]", "block"),
        ("\\begin{align}\ny &= x^2\n\\end{align}", "block"),
        (r"$$\begin{aligned} y &= x^2 \\ &= 4 \end{aligned}$$", "block"),
    ],
)
def test_maths_becomes_mathml(text, display):
    html = render_text(text)
    assert f'<math display="{display}">' in html
    assert "<msup><mi>x</mi><mn>2</mn></msup>" in html
    assert "&amp;" not in html


@pytest.mark.parametrize(
    "text",
    ["$5 and $10", "$5-$10", "5$ or 10$", "US$5/US$6", "$HOME/$USER", "$5 ($)", "$$ or $$$"],
)
def test_money_and_shell_variables_are_not_maths(text):
    assert text in render_text(text)


@pytest.mark.parametrize("tex", ["{" * 1400 + "x" + "}" * 1400, "x^", r"\def\a{\a\a}\a"])
def test_maths_that_cannot_be_converted_shows_its_source(tex):
    assert f"<code>{tex}</code>" in render_text(f"$${tex}$$")


def test_tables_align_without_style_attributes():
    assert '<td class="align-right">2</td>' in render_text("|a|b|\n|-|-:|\n|1|2|")


def test_each_block_finds_its_own_direction():
    assert render_text("Hello\n\nمرحبا\n\n- שלום").count('dir="auto"') == 3


def test_images_are_described_and_links_leak_nothing():
    html = render_text("![a cat](https://example.org/c.png) [more](https://example.org/)")
    assert "Image: a cat (https://example.org/c.png)" in html
    assert dict(elements(html))["a"]["rel"] == "noopener noreferrer nofollow"


HOSTILE = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "[x](javascript:alert(1))",
    "[x](/logout/)",
    r"$\text{<b onclick=x>hi</b>}$",
    r"$\href{javascript:alert(1)}{x}$",
    r"$\style{position:fixed}{x}$",
    '```"><script>\nx\n```',
    "half \ud83d an emoji and a \x00",
]


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_hostile_text_is_inert(text):
    assert_inert(render_text(text))
    assert_inert(render_message({"role": "tool", "name": text, "content": text}))
    assert_inert(sanitise(text))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*HOSTILE, *"$\n*[]()`|>-{} x", "$$", "\\[", "\\]", "```c\n"])))
def test_any_mixture_renders_inert(pieces):
    assert_inert(render_text("".join(pieces)))


@pytest.mark.parametrize(
    "text",
    ["word " * 30_000 + "end", ">" * 200 + " end", "![" * 40_000 + "end"],
    ids=["long", "deep", "slow"],
)
def test_costly_text_is_shown_whole_and_plain(text, monkeypatch):
    monkeypatch.setattr(cpu_limit, "SECONDS", 0.02)
    shown = visible(render_text(text))
    assert "plain text" in shown
    assert text in shown


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ('{"city":"Oslo"}', '{"city": "Oslo"}'),
        (f'["{"x" * 70}"]', f'[\n  "{"x" * 70}"\n]'),
        ("{bad", "{bad"),
        ('{"n":1.10}', '{"n":1.10}'),
    ],
)
def test_tool_calls_keep_their_name_and_arguments(arguments, shown):
    call = {"type": "function", "function": {"name": "weather", "arguments": arguments}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    assert visible(render_message(message)).strip() == f"Tool call: weather{shown}"
    assert message_source(message) == f"weather({arguments})"


def test_the_cache_evicts_the_least_recently_used_and_stays_within_its_size(monkeypatch):
    # Blank texts have hardly any HTML, so only their own length can fill the cache. Two fit, and X never does.
    size = int(0.4 * messages.CACHE_CHARACTERS)
    texts = {"a": " " * size, "b": "\t" * size, "c": "\n" * size, "X": " " * messages.CACHE_CHARACTERS}
    computed = []
    monkeypatch.setattr(messages, "sanitise", lambda html: computed.append(name) or html)
    messages._render.cache_clear()
    for name in "abacabXa":
        assert "Empty" in render_text(texts[name])
        assert messages._render.cache.currsize <= messages.CACHE_CHARACTERS
    messages._render.cache_clear()
    assert "".join(computed) == "abcbX"
