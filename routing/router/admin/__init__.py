from routing.router.admin import page, records

__all__ = ["page", "records"]
