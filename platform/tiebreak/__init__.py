"""What the rest stands on: settings, projects, jobs and files."""
