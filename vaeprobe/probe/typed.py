"""For probes that encode sentences of the user's or of their own making."""

from vaeprobe.corpus import Corpus, Row
from vaeprobe.protocols import Capability
from vaeprobe.study import Study
from vaeprobe.utils.errors import CannotRunError


def typed_rows(study: Study) -> list[Row]:
    """The sentences given with --text, in order."""
    texts = study.settings.text
    return Corpus.of(test=texts)["test"].rows if texts else []


def require_live(study: Study, *capabilities: Capability) -> None:
    if study.info.recorded:
        raise CannotRunError(
            "saved outputs cannot encode new texts or decode new codes", "Give the model itself."
        )
    study.require(*capabilities)
