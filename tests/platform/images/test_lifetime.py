"""A picture from its import to its end: who may load it, and what retracting, erasing and backups do to it."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client
from PIL import Image

from annotations.imports.importer import PairImporter
from annotations.models import Judgment, Prompt
from annotations.rendering.messages import render_message
from support.crowd import new_annotator, vote_on_next
from support.picture_rows import asking, key_of, png, showing
from tiebreak.backups.backup import back_up
from tiebreak.images import store
from tiebreak.images.cleaning import clean
from tiebreak.images.models import PictureChunk, StoredPicture
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.text import PICTURE

COLOURS = {key_of(colour): colour for colour in ("red", "green", "blue")}
PAGE, ROUTE = (f"{start}/study/pictures/{key_of('red')}/" for start in ("/p", "/api/v1/projects"))


def stored():
    """Give each stored picture's colour, and whether it is served."""
    assert PictureChunk.objects.count() == StoredPicture.objects.count()
    return {COLOURS[key]: visible for key, visible in StoredPicture.objects.values_list("key", "visible")}


def test_a_picture_is_stored_once_for_each_project(load, command, jsonl):
    rows = [asking("red"), asking("blue"), asking("red", "How big?", response_a=showing("green"))]
    assert (load(rows, "--dry-run")["added"], stored()) == (3, {})
    assert (load(rows)["added"], load(rows)["added"]) == (3, 0)
    assert (StoredPicture.objects.count(), set(stored().values())) == (3, {True})
    command("import", "other", jsonl(rows[:1]))
    command("project", "study", "--delete", "--yes")
    assert stored() == {"red": True}


def test_rejected_rows_and_failed_imports_leave_no_picture(load, monkeypatch):
    load([asking("red"), asking("blue", winner="nobody")], "--skip-bad")
    monkeypatch.setattr(PairImporter, "publish", lambda *_: 1 / 0)
    with pytest.raises((ZeroDivisionError, CommandError)):
        load([asking("green"), asking("red", "How big?")])
    assert stored() == {"red": True}


@pytest.mark.parametrize("way", ["command", "api", "admin"])
def test_a_zip_of_rows_and_pictures_imports_in_every_way(project, command, api, signed_in, tmp_path, way):
    row = {"prompt": "<image>Which?", "images": ["pictures/a.png"], "chosen": "Red.", "rejected": "Green."}
    with zipfile.ZipFile(path := tmp_path / "set.zip", "w") as archive:
        archive.writestr("set/rows.jsonl", json.dumps(row))
        archive.writestr("set/pictures/a.png", png("red"))
    if way == "command":
        command("import", "study", path)
    elif way == "api":
        imports = "/api/v1/projects/study/imports/"
        run(api("service").post(imports, path.read_bytes(), content_type="application/zip").json()["id"])
    else:
        web, file = signed_in("curator"), SimpleUploadedFile("set.zip", path.read_bytes())
        review = web.post("/admin/p/study/import/", {"file": file, "kind": "comparisons"}).url
        assert "Which?" in web.get(review).text
        web.post(review, {"start": "1"})
        run(project.jobs.first().pk)
    assert Prompt.objects.get().messages == [{"role": "user", "content": f"{PICTURE}Which?", "images": [key_of("red")]}]
    assert stored() == {"red": True}


def test_only_members_load_a_picture(load, signed_in, api):
    load([asking("red")])
    annotator, other = signed_in("annotator"), find_or_create_project("other")
    for answer in (annotator.get(PAGE), *(api(role, f"a {role}").get(ROUTE) for role in ("annotator", "viewer"))):
        assert (answer.content, answer["Content-Type"]) == (clean(png("red")).data, "image/png")
        assert (answer["Cache-Control"], answer["X-Content-Type-Options"]) == ("private, no-cache", "nosniff")
    kept = {"If-None-Match": annotator.get(PAGE)["ETag"]}
    assert annotator.get(PAGE, headers=kept).status_code == 304
    (root := Client()).force_login(User.objects.create_superuser("root"), "django.contrib.auth.backends.ModelBackend")
    assert root.get(PAGE).status_code == 200

    annotator.member.project.members.update(is_active=False)
    outsider, token = signed_in("curator", project=other), api("curator", "theirs", project=other)
    refused = [annotator.get(PAGE, headers=kept), outsider.get(PAGE), token.get(ROUTE)]
    refused += [outsider.get(PAGE.replace("study", "other")), token.get(ROUTE.replace("study", "other"))]
    assert [answer.status_code for answer in refused] == [404] * 5
    assert (Client().get(PAGE).status_code, Client().get(ROUTE).status_code) == (302, 401)


def test_a_message_shows_its_pictures_in_their_places_and_only_names_them_outside_the_project(db):
    red, green, blue = COLOURS
    message = {"role": "user", "content": f"**A**{PICTURE}\n{PICTURE}<b>{PICTURE}", "images": [red, green, blue]}
    html = render_message(message, "study")
    places = [html.index(one) for one in ("<strong>A", red, green, "&lt;b&gt;", blue)]
    assert (places, html.count('class="rendered pictures"')) == (sorted(places), 2)
    assert f'<img src="{PAGE}" alt="Picture 1" width="6" height="4">' in html
    outside = render_message(message)
    assert (outside.count("[picture "), "<img" in outside, red in outside) == (3, False, False)


def test_a_retraction_hides_the_pictures_that_no_row_is_left_to_show(project, load, command, signed_in):
    batch = load([asking("red"), asking("blue", response_b=showing("green"))])["batch"]
    load([asking("blue", "How big?")])
    web = signed_in("annotator")
    command("retract", "study", batch, "--dry-run")
    assert set(stored().values()) == {True}
    command("retract", "study", batch)
    assert (stored(), web.get(PAGE).status_code) == ({"red": False, "green": False, "blue": True}, 404)
    command("retract", "study", batch, "--undo")
    assert (set(stored().values()), web.get(PAGE).status_code) == ({True}, 200)


def test_a_row_that_stays_for_its_votes_keeps_its_picture(project, load, command):
    batch = load([asking("red")])["batch"]
    vote_on_next(new_annotator(project))
    command("retract", "study", batch)
    assert stored() == {"red": True}


def test_a_retracted_picture_is_served_again_if_another_import_brings_it(load, command):
    command("retract", "study", load([asking("red")])["batch"])
    load([asking("red", "How big?")])
    assert stored() == {"red": True}


@pytest.mark.parametrize("flags", [("--prompt", "p1"), ("--containing", "Quentin")])
@pytest.mark.parametrize("retracted", [False, True])
def test_an_erasure_removes_the_pictures_that_no_other_row_shows(load, command, flags, retracted):
    rows = [asking("red", "Is it Quentin?", prompt_id="p1", response_a=showing("green"), response_b=showing("blue"))]
    batch = load(rows)["batch"]
    load([asking("blue")])
    if retracted:
        command("retract", "study", batch)
    command("erase", "study", *flags)
    assert len(stored()) == 3
    assert "Pictures that no other row shows went too: 2." in command("erase", "study", *flags, "--yes")["summary"]
    assert (load(rows)["added"], stored()) == (0, {"blue": True})


def test_erasing_a_prompt_spares_the_same_question_about_another_picture(load, command):
    rows = [asking("red", prompt_id="p1", winner="a"), asking("blue", prompt_id="p2", winner="b")]
    load(rows)
    command("erase", "study", "--prompt", "p1", "--replace", "Gone.", "--yes")
    assert (load(rows)["added"], Judgment.objects.count(), stored()) == (0, 2, {"blue": True})


@pytest.mark.parametrize("text", ["picture", "images", key_of("red")[10:20], key_of("red"), "6x4"])
def test_a_search_never_matches_inside_a_reference(load, command, text):
    load([asking("red", response_a=showing("green"))])
    report = command("erase", "study", "--containing", text, "--yes")
    assert (report["prompts"], report["responses"], len(stored())) == (0, 0, 2)


def test_a_replacement_keeps_each_picture_in_its_place(load, command):
    rows = [asking("red", "Quentin's picture", winner="a")]
    load(rows)
    command("erase", "study", "--containing", f"{PICTURE}Quentin", "--replace", f"Q{PICTURE}", "--yes")
    command("erase", "study", "--containing", "picture", "--replace", "door", "--yes")
    assert Prompt.objects.get().messages == [
        {"role": "user", "content": f"{PICTURE}Q's door", "images": [key_of("red")]}
    ]
    assert (load(rows)["added"], stored()) == (0, {"red": True})


def noise():
    pixels = np.random.default_rng(0).integers(0, 256, (600, 600, 3), np.uint8)
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return clean(buffer.getvalue())


@pytest.mark.django_db(transaction=True)
def test_a_backup_holds_pictures_and_an_erasure_leaves_none_of_their_bytes(project, load, command, tmp_path):
    picture = noise()
    load([{"prompt": "Is it Quentin?", "images": [picture.data_url], "chosen": "Yes.", "rejected": "No."}])
    assert PictureChunk.objects.count() == 3
    back_up(tmp_path / "backup.zip")
    command("erase", "study", "--containing", "Quentin", "--yes")
    assert store.find(project, picture.key) is None
    if connection.vendor == "sqlite":
        database = Path(connection.settings_dict["NAME"])
        files = [path.read_bytes() for path in database.parent.glob(f"{database.name}*")]
        assert files
        assert not any(picture.data[at : at + 32] in file for file in files for at in (1000, 600_000))
    call_command("restore", str(tmp_path / "backup.zip"), "--replace", stdout=io.StringIO())
    assert store.find(project, picture.key) == picture


def test_erasing_a_prompt_reaches_logs_that_ask_the_same_about_its_picture(load, command):
    load([asking("red", prompt_id="door"), asking("red", "How big?")])
    reply = {"role": "assistant", "content": "Red."}
    load([{"messages": [*asking(colour)["prompt"], reply]} for colour in ("red", "blue")], "--kind", "conversations")
    report = command("erase", "study", "--prompt", "door", "--yes")
    assert report["others"]["conversations"] == 1
    assert "Its pictures stay for as long as other rows show them: prompts 1." in report["notes"]
    command("erase", "study", "--containing", "How big?", "--yes")
    assert stored() == {"blue": True}
