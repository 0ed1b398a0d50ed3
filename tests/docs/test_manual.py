"""The manual's links lead somewhere, and it names all that an operator can set or run."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [
    path for folder in ("platform", "annotations", "learning", "routing") for path in ROOT.glob(f"{folder}/**/*.py")
]
VARIABLE = re.compile(r'(?:\benv(?:\.\w+)?\(|environ\.get\(|(?="TIEBREAK_))"([A-Z_]+)"')


def text_of(paths):
    return "\n".join(path.read_text("utf-8") for path in paths)


def prose(page):
    return re.sub(r"```.*?```", "", text_of([page]), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_pages_that_the_code_names_exist():
    files = [*SOURCES, *ROOT.glob("benchmarks/*.py"), *ROOT.glob("templates/**/*.html")]
    links = set(re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", text_of(files)))
    assert links
    assert [link for link in links if not resolves(link, PAGES[0])] == []


def test_every_environment_variable_is_documented(settings):
    read = {*VARIABLE.findall(text_of(SOURCES)), *(f"TIEBREAK_LIMIT_{name.upper()}" for name in settings.RATE_LIMITS)}
    assert {"DATABASE_URL", "TIEBREAK_HOME", "TIEBREAK_CONVERSATION_PARSER"} <= read
    assert read - set(re.findall(r"`(\w+)`", prose(ROOT / "docs/deployment.md"))) == set()


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts/reference.py"))["render"]()
    assert "`tiebreak import PROJECT" in page
    assert "| `overlap` |" in page
    assert page == text_of([ROOT / "docs/reference.md"]), "Run: python scripts/reference.py"
