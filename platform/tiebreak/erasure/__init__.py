"""Removing a text from everything that a project has stored. Each app lists its tables in a module `erasure`."""
