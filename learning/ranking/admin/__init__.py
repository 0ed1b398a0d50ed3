from learning.ranking.admin import fits, leaderboard, responses

__all__ = ["fits", "leaderboard", "responses"]
