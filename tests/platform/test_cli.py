import json
import os
import subprocess
import sys
from pathlib import Path

from support.rows import row

MANAGE = Path(__file__).resolve().parents[2] / "manage.py"


def test_a_fresh_home_is_migrated_and_exit_codes_tell_input_from_usage(tmp_path, jsonl):
    env = {key: value for key, value in os.environ.items() if key not in ("DATABASE_URL", "DJANGO_SETTINGS_MODULE")}

    def run(*arguments):
        line = [sys.executable, MANAGE, *arguments]
        return subprocess.run(line, env=env | {"TIEBREAK_HOME": str(tmp_path)}, capture_output=True, text=True)

    assert json.loads(run("import", "study", jsonl([row(winner="a")]), "--json").stdout)["added"] == 1
    assert json.loads(run("export", "study", "--format", "dpo").stdout)["chosen"] == "First answer to 0."
    refused = run("import", "study", jsonl([row(preference=9)]), "--json")
    assert (refused.returncode, json.loads(refused.stdout)["rejected"][0]["line"]) == (1, 1)
    assert "rows-1.jsonl, line 1: preference" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert [run(*arguments).returncode for arguments in (["export", "study"], ["no-such-command"])] == [2, 2]
