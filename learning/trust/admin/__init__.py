from learning.trust.admin import adjudication, annotators, decisions  # noqa: F401
