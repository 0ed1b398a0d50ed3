from collections.abc import Iterator

from learning.encoder.encoders import Pin, load_encoder, needs_download, wanted
from tiebreak.errors import BadInput
from tiebreak.monitoring.doctor.findings import Finding, check, fault, fine, warning


@check("encoder", seconds=120)
def encoder() -> Iterator[Finding]:
    yield try_encoder(wanted(), "Set TIEBREAK_ENCODER to a model, a folder or lexical.")


def try_encoder(pinned: Pin, remedy: str) -> Finding:
    """It downloads nothing."""
    name = pinned.name
    try:
        if needs_download(pinned):
            advice = "Its first use fetches it. Without a network, copy the Hugging Face cache here."
            return warning(f"The encoder {name} is not on this machine yet.", advice)
        load_encoder(pinned)
    except BadInput as error:
        return fault(str(error), remedy)
    except ValueError:
        return fault(f"The encoder {name} is neither a folder nor a model's name.", remedy)
    return fine(f"The encoder {name} loads.")
