"""Thumbs from production: where each model can be relied on, which to pick, and what keeps going wrong."""
