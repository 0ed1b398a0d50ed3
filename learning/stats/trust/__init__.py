"""Whose votes to believe. `assessment.assess` is the way in."""
