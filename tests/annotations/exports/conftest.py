import pytest

from support.results import exported


@pytest.fixture
def export(command, tmp_path):
    """Exports the project in a format, and returns the rows."""
    return lambda name, *flags, slug="study": exported(command, tmp_path, name, *flags, slug=slug)


@pytest.fixture
def card(command, tmp_path):
    def read(name, *flags):
        command("export", "study", "--format", name, "--card", "-o", tmp_path / "o.jsonl", *flags)
        return (tmp_path / "o.card.md").read_text()

    return read
