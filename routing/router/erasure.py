"""Where the router holds users' texts."""

from routing.router.models import KIND, Batch, Price, Route, StoredLine
from tiebreak.erasure.places import Place, register

NO_EMBEDDING = {"embedding": None}

LINES = Place(
    StoredLine,
    "router rows",
    content=["task"],
    remarks=["task_hash", "tier", "category", "source"],
    names=["model"],
    cleared=NO_EMBEDDING,
    teaches=[KIND],
)
register(
    LINES,
    Place(
        Route,
        "routing decisions",
        remarks=["task", "reason", "tier"],
        names=["model"],
        cleared=NO_EMBEDDING,
        teaches=[KIND],
    ),
    Place(Batch, "router batches", remarks=["reason", "judged_sources"]),
    Place(Price, "prices", names=["model"]),
)
