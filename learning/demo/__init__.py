"""A project to try Tiebreak on: invented models, and votes from simulated annotators."""
