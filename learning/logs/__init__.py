"""Ranks a vote log as it stands, with no database and no Django."""
