"""Static files and the look of the admin."""

STATIC_URL = "/static/"
# Serving straight from the apps' folders spares users a collectstatic step.
WHITENOISE_USE_FINDERS = True

UNFOLD = {
    "SITE_TITLE": "Tiebreak",
    "SITE_HEADER": "Tiebreak",
    "SITE_ICON": f"{STATIC_URL}tiebreak/icon.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}tiebreak/icon.svg"}],
    "STYLES": [f"{STATIC_URL}tiebreak/admin.css"],
    "SCRIPTS": [f"{STATIC_URL}tiebreak/admin.js"],
    "SHOW_HISTORY": False,
    "BORDER_RADIUS": "8px",
    "COLORS": {
        "primary": {
            "50": "#eef2ff",
            "100": "#e0e7ff",
            "200": "#c7d2fe",
            "300": "#a5b4fc",
            "400": "#818cf8",
            "500": "#7478f5",
            "600": "#4f46e5",
            "700": "#4338ca",
            "800": "#3730a3",
            "900": "#312e81",
            "950": "#1e1b4b",
        }
    },
}
