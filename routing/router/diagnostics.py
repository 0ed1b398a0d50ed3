from learning.versions.diagnostics import BUILDERS
from routing.router.models import KIND
from routing.router.serving import build

BUILDERS[KIND] = build
