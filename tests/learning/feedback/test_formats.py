import json

import pytest
from django.core.management import CommandError, call_command

from learning.feedback.models import Event
from support.feedback import thumb


def test_a_file_without_a_signal_is_refused_until_one_is_mapped(send):
    thumbs = [("x", 1), ("y", -1), ("x", 1)]
    log = [{"id": f"e{n}", "data": {"rating": up, "model_id": model}} for n, (model, up) in enumerate(thumbs)]
    with pytest.raises(CommandError, match=r"no row says up or down.* --map signal=data\.rating"):
        send(log)
    assert send(log, "--map", "signal=data.rating", "--map", "model=data.model_id")["added"] == 3
    assert list(Event.objects.order_by("pk").values_list("model", "signal")) == thumbs
    assert send([{"context": "Only a remark"}], "--map", "signal=")["added"] == 1


@pytest.mark.parametrize(
    ("signals", "cause"),
    [(["yay", "nay"], "The signals are 'yay', 'nay'"), ([None, ""], "no row says"), ([5, 1, 3], "look like a scale")],
)
def test_signals_that_would_be_lost_or_misread_are_refused(send, signals, cause):
    with pytest.raises(CommandError, match=cause):
        send([{"id": str(n), "signal": signal} for n, signal in enumerate(signals)])
    assert not Event.objects.exists()


def test_a_log_that_has_grown_adds_only_its_end(send):
    rows = [thumb(id=1478720431326732291), *[thumb()] * 2, thumb(days=-9)]
    assert [send(rows)["added"], send(rows)["added"], send([*rows, thumb("down")])["added"]] == [4, 0, 1]
    assert Event.objects.filter(external_id="1478720431326732291").exists()


def test_kto_rows_come_in_and_go_out(send, project, tmp_path):
    asked, said = {"role": "user", "content": "Why?"}, {"role": "assistant", "content": " So."}
    plain = {"prompt": "Commit it", "completion": "Done", "label": True}
    send([plain, {"prompt": [asked], "completion": [said], "label": False}, {"messages": [asked, said], "label": True}])
    send([thumb(prompt="no response"), thumb("neutral", prompt="p", response="r")])

    def export(*flags):
        call_command("export", project.slug, "--format", "kto", "-o", str(tmp_path / "out.jsonl"), *flags)
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    assert export() == [plain, *({"prompt": "Why?", "completion": " So.", "label": label} for label in (False, True))]
    assert export("--category", "git") == [plain]


def test_llama_factorys_file(real_data, command):
    path = real_data / "preferences/shapes/llamafactory-kto.json"
    assert command("import", "kto", path, "--kind", "feedback")["added"] == 30
    expected = [(1 if row["label"] else -1, row["messages"][-1]["content"]) for row in json.loads(path.read_text())]
    assert list(Event.objects.order_by("pk").values_list("signal", "response")) == expected
