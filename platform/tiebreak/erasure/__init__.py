"""Removing data for good: a text from everything that a project has stored, or a whole project."""
