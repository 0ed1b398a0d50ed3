from routing.controller.models.conversations import Conversation
from routing.controller.models.training import KIND, Checkpoint, ReplaySample

__all__ = ["KIND", "Checkpoint", "Conversation", "ReplaySample"]
