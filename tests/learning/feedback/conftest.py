import pytest


@pytest.fixture
def send(load):
    return lambda rows, *flags: load(rows, "--kind", "feedback", *flags)


@pytest.fixture
def feedback(command, project):
    return lambda *flags: command("feedback", project.slug, *flags)


@pytest.fixture
def post(api):
    client = api("service")
    return lambda body, route="": client.post(f"/api/v1/projects/study/feedback/{route}", body, format="json")
