from annotations.admin import corrections, export, gold, overview, records, rewrites  # noqa: F401
