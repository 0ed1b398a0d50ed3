import gc

from tiebreak.settings import *  # noqa: F403
from tiebreak.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "services.probe.ProbeConfig"]
# These processes are short, and most of what they allocate is modules.
gc.set_threshold(20_000)
