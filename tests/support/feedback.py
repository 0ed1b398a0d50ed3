from datetime import timedelta

from django.utils import timezone


def thumb(signal="up", days=0, **fields):
    return {"signal": signal, "timestamp": (timezone.now() - timedelta(days=days)).isoformat(), **fields}


def contest(good="good", bad="bad", rounds=30):
    """Thumbs in the category git, in which one model always pleases and the other never does."""
    sides = (("up", good), ("down", bad))
    return [thumb(signal, day / 100, category="git", model=model) for day in range(rounds) for signal, model in sides]
