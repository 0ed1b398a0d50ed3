"""Gives each picture of a row to the message that showed it, so that a decision sees only those that came before."""

from collections.abc import Callable

from tiebreak.chat import OPEN_PLACE, Message, pictures_in, place_pictures
from tiebreak.errors import BadInput
from tiebreak.text import PICTURE

# Takes a path or a `data:` URL and the place to name in an error, and returns the picture's key.
ReadPicture = Callable[[str, str], str]
MAX_PER_ROW = 1000
# What is listed for a picture that has no path. It is hashed into stored keys, and so is the limit.
INLINE, LONGEST_PATH = "(inline image)", 1999


def attach_pictures(given: list[str], messages: list[Message], read: ReadPicture, *, only_latest: bool) -> None:
    """Put the keys of all pictures into the messages' `images`, in place. `given` are those that the row lists.

    With `only_latest`, earlier messages lose theirs unread, since an agent sends them again with every request.
    """
    if not given and not pictures_in(messages):
        return
    # The texts stay as they were written, so that they read the same to a version that knows no pictures.
    placed = [one.copy() for one in messages]
    asked = len(placed) - (len(placed) > 1 and placed[-1]["role"] == "assistant")
    place_pictures(given, placed[:asked], placed[asked:])
    if (count := len(pictures_in(placed))) > MAX_PER_ROW:
        raise BadInput(f"the row has {count:,} pictures; the limit is {MAX_PER_ROW:,}")
    showing = [at for at, one in enumerate(placed) if one.get("images")]
    for at in showing:
        messages[at].pop("images", None)
    for at in showing[-1:] if only_latest else showing:
        messages[at]["content"] = messages[at]["content"].replace(PICTURE, "")
        messages[at]["images"] = [read(reference, "the conversation") for reference in placed[at]["images"]]


def list_pictures(given: list[str], messages: list[Message]) -> tuple[str, ...]:
    """Take the pictures out of the messages unread, and return the path of each."""
    references = given + [reference for one in messages for reference in one.pop("images", ())]
    return tuple(INLINE if _has_no_path(one) else one for one in references)


def _has_no_path(reference: str) -> bool:
    return reference == OPEN_PLACE or reference.startswith("data:") or len(reference) > LONGEST_PATH
