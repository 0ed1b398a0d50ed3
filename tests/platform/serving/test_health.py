from django.db import OperationalError, connection


def test_healthz_follows_the_database(client, db):
    def refuse(*_):
        raise OperationalError("connection refused")

    assert client.get("/healthz").json() == {"status": "ok"}
    with connection.execute_wrapper(refuse):
        assert client.get("/healthz").status_code == 503
