from django.core.management import call_command


def test_the_schema_is_valid_and_has_no_warnings(tmp_path):
    path = tmp_path / "schema.yml"
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", path)
    assert "/api/v1/assignments/{id}/judgment/" in path.read_text()


def test_the_schema_is_public_json(client):
    paths = client.get("/api/v1/schema/").json()["paths"]
    answers = paths["/api/v1/projects/{slug}/assignments/"]["post"]["responses"]
    assert set(answers) == {"200", "201", "204", "429", "4XX"}


def test_the_docs_page_allows_inline_styles_but_no_inline_scripts(client):
    policy = client.get("/api/v1/docs/")["Content-Security-Policy"].split("; ")
    assert [rule for rule in policy if "unsafe" in rule] == ["style-src 'self' 'unsafe-inline'"]


def test_no_route_is_described_by_a_base_class(client):
    paths = client.get("/api/v1/schema/").json()["paths"]
    assert "description" not in paths["/api/v1/projects/{slug}/prompts/"]["get"]
    assert "description" not in paths["/api/v1/projects/{slug}/assignments/"]["post"]
