import pytest


@pytest.fixture
def send(load):
    return lambda rows, *flags: load(rows, "--kind", "feedback", *flags)


@pytest.fixture
def feedback(command, project):
    return lambda *flags: command("feedback", project.slug, *flags)
