"""What the requests and reports of all corrections share."""

from typing import Any

from rest_framework import serializers

from tiebreak.api.fields import Body

TAGS = ["corrections"]


class Reasoned(Body):
    reason = serializers.CharField(default="", allow_blank=True, max_length=5000, help_text="For the audit log.")


class Counts(serializers.DictField):
    child = serializers.IntegerField()


class Report(serializers.Serializer[Any]):
    summary = serializers.ListField(child=serializers.CharField(), help_text="The report in sentences.")
    notes = serializers.ListField(child=serializers.CharField(), help_text="What else a curator should know.")
