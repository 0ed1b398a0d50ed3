import re

from rest_framework.exceptions import NotFound
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request

from tiebreak.errors import BadInput

POSITION = re.compile(r"[0-9]{1,18}")
PAGE_PARAMETERS = ("cursor", "page_size")


class CursorPages(CursorPagination):
    """Pages in the order of an integer key."""

    ordering = "pk"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000

    def get_page_size(self, request: Request) -> int | None:
        if (given := request.query_params.get("page_size")) and not (POSITION.fullmatch(given) and int(given)):
            raise BadInput(f"Give a whole number from 1 to {self.max_page_size:,}.", field="page_size")
        return super().get_page_size(request)

    def decode_cursor(self, request: Request) -> Cursor | None:
        refusal = BadInput("Use the cursor of a `next` or `previous` link as it is.", field="cursor")
        try:
            cursor = super().decode_cursor(request)
        except NotFound:
            raise refusal from None
        if cursor is not None and cursor.position is not None and not POSITION.fullmatch(str(cursor.position)):
            raise refusal
        return cursor


class NewestFirst(CursorPages):
    ordering = "-pk"
