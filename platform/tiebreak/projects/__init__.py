"""Projects, their settings, and who belongs to them.

`tiebreak.admin` and `tiebreak.api` are built on these models, so the pages and routes for projects are there.
"""
