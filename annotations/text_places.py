"""The columns of this app that hold users' texts, so that an erasure finds them."""

from annotations.models import Assignment, Comparison, Focus, Gold, Judgment, Prompt, Response
from tiebreak.projects.text_places import Place, register

# The kinds of trained model that learn from these texts.
REWARD, _, CONTROLLER = LEARNERS = ("reward", "router", "controller")
PROMPTS = Place(
    Prompt,
    "prompts",
    content=["text", "chat", "tools"],
    remarks=["external_id", "category"],
    as_json=["chat", "tools"],
    pictures=["chat"],
    teaches=LEARNERS,
    learned=["text", "chat", "tools"],
)
RESPONSES = Place(
    Response,
    "responses",
    content=["text", "tool_calls", "steps"],
    names=["model"],
    as_json=["tool_calls", "steps"],
    pictures=["steps"],
    teaches=(REWARD, CONTROLLER),
)
METADATA = ["metadata"]
VOTES = Place(
    Judgment,
    "votes",
    remarks=["reason", "metadata", "external_id", "category", "rewrite"],
    works={"rewrite": ["rewritten", "review"]},
    as_json=METADATA,
    theirs=METADATA,
)
COMPARISONS = Place(Comparison, "comparisons", remarks=["metadata", "external_id"], as_json=METADATA, theirs=METADATA)
# Apart from the texts, since erasing one prompt spares the other prompts' and the responses' texts, but no metadata.
PROMPT_METADATA = Place(Prompt, "prompts' metadata", remarks=METADATA, as_json=METADATA, theirs=METADATA)
RESPONSE_METADATA = Place(Response, "responses' metadata", remarks=METADATA, as_json=METADATA, theirs=METADATA)
GOLD = Place(Gold, "gold explanations", remarks=["explanation"])
register(
    PROMPTS,
    RESPONSES,
    VOTES,
    COMPARISONS,
    PROMPT_METADATA,
    RESPONSE_METADATA,
    GOLD,
    Place(Focus, "models being compared", names=["model_a", "model_b"]),
    Place(Assignment, "reasons for skipping", remarks=["skip_reason"], project_path="annotator__project"),
)
