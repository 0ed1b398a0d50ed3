"""Storing a file's comparisons and votes in a project, and taking them back.

`kinds` has the importers. Each row gets the project's `corrections`, `new_votes` leaves out the votes that are stored
already, and `pairs` writes the rest.
"""
