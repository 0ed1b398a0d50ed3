"""Preference data as files hold it. An import and `rank` both read through here, so it imports no Django.

A record is first matched to a shape (`shapes`), which finds its `columns` and reads its `verdicts` or `scores`.
The result is parsed into `rows`, and `identity` says when two rows are the same vote.
"""
