"""Preference data as files hold it, in and out."""
