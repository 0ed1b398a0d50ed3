"""From a file, through an annotator's browser, to a leaderboard and a DPO set, on a real `serve`."""

import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from services.sandbox import Sandbox, eventually
from support.rows import row

pytestmark = pytest.mark.browser


@pytest.fixture
def votes_file(data_folder, jsonl):
    """LLMFAO's 8,931 real votes where they are at hand, else as many made-up ones."""
    real = data_folder / "preferences/llmfao/votes.jsonl.gz"
    return real if real.exists() else jsonl([row(number, winner="a") for number in range(8931)])


def test_votes_by_keyboard_reach_the_leaderboard_and_the_export(
    browser, press, serious_violations, votes_file, tmp_path
):
    with closing(Sandbox(tmp_path).migrated()) as site, browser.new_context() as voter, browser.new_context() as staff:
        site.run_all(["import", "llmfao", votes_file], ["project", "llmfao", "--set", "min_seconds=0"])
        server = site.serve()
        address = f"http://127.0.0.1:{server.port}"
        curator = staff.new_page()
        curator.goto(f"{address}/admin/")
        curator.locator("[name=username]").fill("admin")
        curator.locator("[name=password]").fill(re.search(r"Password: +(\S+)", server.output())[1])
        curator.keyboard.press("Enter")
        curator.wait_for_url(f"{address}/admin/p/llmfao/")

        def board_after(votes):
            eventually(lambda: (votes,) in site.query("SELECT judgments FROM ranking_fit"))
            curator.reload()
            return curator.locator("#leaderboard table").inner_text()

        before = board_after(8931)
        annotator = voter.new_page()
        annotator.goto(site.run("invite", "llmfao")["url"])
        annotator.get_by_label("Name").fill("annotator-1")
        annotator.get_by_label("Password").fill("a long enough password")
        annotator.keyboard.press("Enter")
        expect(annotator.get_by_text("Which response is better?")).to_be_visible()
        annotator.wait_for_load_state()
        for key in "172":
            assert serious_violations(annotator) == []
            press(annotator, key)
        assert board_after(8934) != before

        curator.goto(f"{address}/admin/p/llmfao/export/")
        with curator.expect_download() as download:
            curator.get_by_role("link", name="Download dpo", exact=True).click()
        rows = [json.loads(line) for line in download.value.path().read_text().split("\n") if line]
        # The sides were shuffled, so the three votes decide by chance whether a pair has an empty chosen response.
        export, fit = site.run_all(["export", "llmfao", "--format", "dpo", "-o", "dpo.jsonl"], ["fit", "llmfao"])
        assert len(rows) == fit["pairs"] - export["dropped"]["empty_chosen"] > 800
        assert all(pair["chosen"].strip() and pair["chosen"] != pair["rejected"] for pair in rows)
