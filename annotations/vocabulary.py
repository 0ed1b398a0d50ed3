"""The names by which votes and comparisons may be filtered."""

from annotations.models import Annotator, Judgment, Prompt, Response
from tiebreak.projects.vocabulary import Vocabulary, stored

# A vote keeps its own category, which need not be its prompt's.
CATEGORIES = Vocabulary("category", stored(Prompt, "category"), stored(Judgment, "category"))
MODELS = Vocabulary("model", stored(Response, "model"))
ANNOTATORS = Vocabulary("annotator", stored(Annotator, "name"))
# The trust model, on a higher floor, adds them.
FLAGS = Vocabulary("flag")
