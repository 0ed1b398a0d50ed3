from learning.versions.diagnostics import BUILDERS
from routing.controller.models import KIND
from routing.controller.serving import restore

BUILDERS[KIND] = restore
