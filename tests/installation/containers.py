"""What the Dockerfile and the compose file say."""

import json
import re
import shlex

import yaml

from installation.declarations import ROOT


def final_stage():
    """The image's instructions, by name. Of a repeated one, the last stands."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").rpartition("\nFROM ")[2]
    return dict(re.findall(r"^([A-Z]+) +(.+)$", text, re.MULTILINE))


def services():
    """Compose's services. Each has `command` and `check` as lists of arguments, its own or else the image's."""
    image, found = final_stage(), yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    for service in found.values():
        command = service.get("command") or json.loads(image["CMD"])
        service["command"] = shlex.split(command) if isinstance(command, str) else command
        if "healthcheck" in service:
            service["check"] = service["healthcheck"].get("test", [])[1:]
        else:
            service["check"] = json.loads(image["HEALTHCHECK"].partition(" CMD ")[2]) if "build" in service else []
    return found
