from tiebreak.projects.admin import audit, credentials, members, projects

__all__ = ["audit", "credentials", "members", "projects"]
