"""Trained models as immutable versions, and the record of which one serves and why."""
