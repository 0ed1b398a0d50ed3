"""The text encoder that every learned model shares, and its cache."""
