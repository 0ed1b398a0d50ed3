from annotations.admin import corrections, export, gold, overview, records  # noqa: F401
