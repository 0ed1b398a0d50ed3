"""Django REST framework and its schema."""

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["tiebreak.api.authentication.BearerTokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["tiebreak.api.permissions.HasRole"],
    "DEFAULT_PARSER_CLASSES": ["tiebreak.api.parsers.JSONObjectParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "tiebreak.api.pagination.CursorPages",
    "DEFAULT_FILTER_BACKENDS": ["tiebreak.api.filters.CheckedFilters"],
    "DEFAULT_SCHEMA_CLASS": "tiebreak.api.examples.SchemaWithExamples",
    "EXCEPTION_HANDLER": "tiebreak.api.errors.handle_exception",
    # `format` names an export format here.
    "URL_FORMAT_OVERRIDE": None,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Tiebreak",
    "DESCRIPTION": "Collect pairwise votes, vet the voters, rank the models. In a request, null counts as absent.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "TAGS": [{"name": name} for name in ("voting", "projects", "files", "records")],
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "tiebreak.api.schema.add_refusals",
        "tiebreak.api.examples.leave_forms_blank",
    ],
    "GET_LIB_DOC_EXCLUDES": "tiebreak.api.schema.undescribed",
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}
