import subprocess
import sys

SCRIPT = """
import sys

import learning.simulation.study, learning.stats.selection.strategies, learning.stats.trust.rules
import learning.plots.charts, learning.offline.command
assert "numpy" not in sys.modules

import learning.stats.consensus, learning.stats.ranking.leaderboard
assert "scipy" not in sys.modules
"""


def test_settings_and_pages_import_no_numpy_and_votes_and_leaderboards_no_scipy():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
