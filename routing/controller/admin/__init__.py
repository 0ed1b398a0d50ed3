from routing.controller.admin import conversations, page, replay

__all__ = ["conversations", "page", "replay"]
