from routing.controller.admin import conversations

__all__ = ["conversations"]
