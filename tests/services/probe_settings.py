from tiebreak.settings import *  # noqa: F403
from tiebreak.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "services.probe.ProbeConfig"]
