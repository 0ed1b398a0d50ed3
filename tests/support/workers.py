"""Simulated paid workers on the pages of the project `study`."""

from django.test import Client

from annotations.models import Assignment

URL = "/p/study/"
TERMS = {"consent": "We keep your **votes**.", "quota": 2, "completion_code": "DONE&1", "screened_out_code": "OUT-1"}


def enter(url, worker_id="pid-1", study_id="st"):
    web = Client()
    web.post(url, {"agreed": "on"}, query_params={"PROLIFIC_PID": worker_id, "STUDY_ID": study_id, "SESSION_ID": "se"})
    return web


def answer(web, right=True):
    shown = Assignment.objects.get(pk=web.get(URL).context["assignment_id"])
    return web.post(URL, {"assignment": shown.pk, "answer": "1" if shown.flipped != right else "-1"}, follow=True)


def skip(web):
    shown = web.get(URL).context["assignment_id"]
    return web.post(URL + "skip/", {"assignment": shown, "reason": "Unclear"}, follow=True)
