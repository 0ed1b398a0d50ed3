import pytest

from support.agent import IMPORTED


@pytest.fixture
def controller(project, command, vector_size):
    vector_size(256)
    command("project", "study", "--set", "controller_epochs=3")
    return lambda action, *flags: command("controller", action, "study", *flags)


@pytest.fixture
def imported(load):
    return load(IMPORTED, "--kind", "conversations")


@pytest.fixture
def trained(imported, controller):
    result = controller("train")
    assert result["swapped"], result["reason"]
    return result
