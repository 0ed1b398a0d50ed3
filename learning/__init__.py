"""Learning from votes. Importing this package needs no Django; `learning.rank` ranks a vote log."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from learning.offline.ranking import rank

__all__ = ["rank"]


def __getattr__(name: str) -> Any:
    # Django imports this package at every start, and most starts need neither numpy nor Arrow.
    if name == "rank":
        import tiebreak  # noqa: F401  It limits BLAS threads, which must happen before numpy loads.

        # isort: split
        from learning.offline.ranking import rank

        return rank
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
