"""Chromium against a live server. Every test in this folder should be marked `browser`."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from support.chromium import chromium, press_and_wait
from tiebreak.projects.invites import create_invite

DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="package")
def browser(django_db_setup):
    """It ends with this folder's tests, so that its event loop does not run under others."""
    with chromium() as one:
        yield one


@pytest.fixture
def new_page(live_server, transactional_db, browser):
    """Opens a page with its own cookies; other keywords go to Playwright's `new_context`.

    The test fails if a page throws, breaks its content security policy or asks for anything from another host than
    those in `may_visit`.
    """
    contexts, faults = [], []

    def open_page(phone=False, may_visit=(), **options):
        context = browser.new_context(base_url=live_server.url, viewport=PHONE if phone else DESKTOP, **options)
        contexts.append(context)
        page = context.new_page()
        own = (live_server.url, "data:", "blob:", *may_visit)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def annotator_page(new_page, project):
    """Opens a personal invite link, which lands on the comparison page."""

    def open_page(name="annotator-1", **options):
        _, secret = create_invite(project, actor="test", name=name)
        page = new_page(**options)
        page.goto(f"/join/{secret}/")
        return page

    return open_page


@pytest.fixture
def sign_in():
    def submit(page, name, password="password"):
        page.goto("/login/")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url("/")

    return submit


@pytest.fixture
def press():
    return press_and_wait


@pytest.fixture(scope="session")
def serious_violations():
    """What axe-core finds serious or critical on a page as it stands, or with `every` all that it finds."""
    axe = Axe()

    def run(page, every=False):
        # Loading axe, and sending back all that passed, take longer than the check.
        if not page.evaluate("'axe' in window"):
            page.evaluate(axe.axe_script + "\n;null")
        found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false}).then(all => all.violations)")
        return [
            (violation["id"], node["html"][:120], node["failureSummary"])
            for violation in found
            if every or violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]

    return run


@pytest.fixture
def check_page(serious_violations):
    """Asserts that axe-core finds nothing at all, and that the page is no wider than the window."""

    def check(page):
        assert serious_violations(page, every=True) == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    return check


@pytest.fixture
def touch():
    """Moves fingers over a page. Each step lists the (x, y) of every finger."""

    def move(page, first, *steps):
        session = page.context.new_cdp_session(page)
        for kind, points in [("touchStart", first), *(("touchMove", step) for step in steps), ("touchEnd", [])]:
            fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    return move


@pytest.fixture
def rich_row():
    """A comparison with several turns, a tool call, code, maths, a table and right-to-left text."""
    call = {"type": "function", "function": {"name": "count_votes", "arguments": '{"project": "study"}'}}
    return {
        "prompt": [
            {"role": "system", "content": "أجب بإيجاز، واستخدم Python عند الحاجة."},
            {"role": "user", "content": "How many votes did we collect?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "name": "count_votes", "content": '{"wins": 41, "votes": 60}'},
            {"role": "user", "content": "Is 41 of 60 better than chance? The votes cost $5 and $10 a batch."},
        ],
        "response_a": (
            "# Yes\nWith $\\hat p = 41/60$:\n$$\n\\begin{aligned} z &= \\frac{\\hat p - 0.5}{\\sqrt{0.25/n}} \\\\"
            " &\\approx 2.84 \\end{aligned}\n$$\n```python\n# " + "A long comment. " * 12 + "\n"
            "def z(wins, n=60):\n    return print('z', (wins / n - 0.5) / (0.25 / n) ** 0.5)\n```\n"
            "> See [the method](https://example.org/" + "x" * 200 + ") and ![a plot](https://example.org/p.png)\n\n"
            "Inline: $" + " + ".join(f"x_{i}" for i in range(40)) + "$ and $\\mathbb{R}, \\mathbf{v}, \\boxed{7}$"
        ),
        "response_b": (
            "نعم، النتيجة أفضل من الصدفة (p < 0.01).\n\n- שישים קולות\n- ארבעים ואחד ניצחונות\n\n"
            + "| Measurement " * 9
            + "|\n"
            + "|--:" * 9
            + "|\n"
            + "| 0.68 " * 9
            + "|\n\n"
            "Put it in a <div>:\n" + "unbroken" * 40 + "\n```html\n<div>41"
        ),
        "model_a": "model-alpha",
        "model_b": "model-beta",
    }
