"""What the probes found in one study. It is an entry of the cache like any other.

Arrays spare the model's work, but counting words and intervals again would still take many seconds.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from vaeprobe.probe import Probe
from vaeprobe.protocols import info_of
from vaeprobe.results import Run
from vaeprobe.settings.options import validator_of
from vaeprobe.utils import cache
from vaeprobe.utils.errors import InputError

if TYPE_CHECKING:
    from vaeprobe.study import Study


@dataclass(frozen=True)
class Measured:
    run: Run
    tried: dict[str, str]  # the probes in their order, each with the fix for its refusal if it has one


def cached(
    study: "Study", probes: Sequence[Probe], request: object, compute: Callable[[], Measured]
) -> Measured:
    """The key holds what was really loaded and read, so no folder needs to be watched."""
    from vaeprobe.checks.overlap import overlap_notes

    info, baseline, validator = study.info, info_of(study.baseline), validator_of(Measured)
    # No key covers the code of a probe from another package, or a pretrained classifier's weights.
    is_ours = all(type(probe).__module__.startswith(f"{Probe.__module__}.") for probe in probes)
    has_unknown_weights = study.settings.classifier or (study.baseline and baseline.fingerprint is None)
    if not (study.is_cached and is_ours) or has_unknown_weights:
        return compute()
    splits = {}
    for name in study.corpus.readers:
        with suppress(InputError):  # a file that cannot be read matters only to the probes that need it
            splits[name] = vars(replace(study.corpus[name]))  # a copy has only the fields

    def packed() -> cache.Arrays:
        return {"json": cache.pack_texts([json.dumps(validator.dump_python(compute(), warnings=False))])}

    asked = ([probe.name for probe in probes], request, study.purpose, study.settings.as_dict())
    # The overlap may be with a training file that the checkpoint records, outside the corpus.
    key = (asked, info, baseline, study.corpus.source, splits, overlap_notes(study))
    (text,) = cache.unpack_texts(study.cached(("measured", key), packed)["json"])
    found: Measured = validator.validate_python(json.loads(text))
    return found
