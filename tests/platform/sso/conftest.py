import pytest
from django.test import Client


@pytest.fixture
def arrive(sso, provider):
    """Signs in through the provider, and returns the client. Its `answer` is ours to the provider's redirect."""

    def run(subject="ada", *, web=None, form=None, start="/sso/start/", **claims):
        provider.knows(subject, **claims)
        web = web or Client()
        web.answer = web.post(start, form or {})
        if web.answer.status_code == 302:
            web.answer = web.get(provider.authorize(web.answer, subject))
        web.name = web.get("/").wsgi_request.user.username
        return web

    return run


@pytest.fixture
def link(arrive):
    """Links a client's account, which has the password `password`."""
    return lambda web, subject="ada", **claims: arrive(
        subject, web=web, start="/sso/link/", form={"password": "password"}, **claims
    )
