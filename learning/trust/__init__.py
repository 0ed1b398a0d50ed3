"""Annotator trust in a project: its settings, its stored profiles and its pages."""
