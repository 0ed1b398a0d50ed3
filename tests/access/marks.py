"""Text that looks hostile and does nothing, and how to tell whether it stayed text."""

import csv
import io
import re
from html.parser import HTMLParser

# Every text of the project holds this word, so wherever it shows, the project's data does.
MARK = "classified"
# These labels stand only in what annotators must not see: models' names, gold, others' votes, and metadata.
HIDDEN = re.compile(rf"(?:gld|mdl|vtr|mta)\d*{MARK}")
SCRIPTED = re.compile(r"on|x-(?!a$)|hx-|[@:]|style$")


def hostile(label="", mark=MARK):
    """A formula, markup, both quotes, an attribute and three kinds of template. The start survives any shortening."""
    return f"""={label}{mark}<x-m>"' x-a=1 {{{{7*191}}}}%s{{0}}{{%x%}}"""


def lines(label="", mark=MARK):
    return f"{hostile(label, mark)}\r\nX-Injected: 1\n\n@SUM(1) </textarea></script></title><x-m> [a](javascript:x-m)"


class _Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.faults = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        if tag == "x-m" or "x-a" in dict(attributes):
            self.faults.append(f"markup in {self.get_starttag_text()[:200]}")
        for name, value in ((name, value or "") for name, value in attributes):
            if "x-m" in value and (SCRIPTED.match(name) or value.startswith("javascript:")):
                self.faults.append(f"text in the script of {self.get_starttag_text()[:200]}")
            self._check_text(value)

    def handle_data(self, data):
        if self.cdata_elem in ("script", "style") and "x-m>" in data:
            self.faults.append(f"text in a {self.cdata_elem}")
        elif not self.cdata_elem:
            self._check_text(data)

    def _check_text(self, text):
        if "&lt;x-m" in text or "x-a=1 1337" in text:
            self.faults.append(f"escaped twice or evaluated: {text[:200]}")


def faults_in_html(html):
    return _Page(html).faults if "x-m" in html else []


def faults_in_csv(text):
    cells = (cell for row in csv.reader(io.StringIO(text, newline="")) for cell in row)
    return [f"a formula: {cell[:80]}" for cell in cells if re.match(r"\s*(=|@SUM|X-Injected)", cell)]


def faults_in(answer):
    """In the headers and the body of an HTTP answer."""
    found = [f"text in the header {name}" for name, value in answer.items() if "<x-m" in f"{name}{value}"]
    kind = answer.get("Content-Type", "").partition(";")[0]
    if kind == "text/html":
        return found + faults_in_html(answer.body)
    if answer.get("X-Content-Type-Options") != "nosniff":
        found.append("a browser may take it for a page")
    return found + (faults_in_csv(answer.body) if kind == "text/csv" else [])
