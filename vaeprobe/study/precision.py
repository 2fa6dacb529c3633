"""Opt-in rounding of the model, with its error measured on the rows at hand."""

from dataclasses import replace

from vaeprobe.engine.devices import true_float32
from vaeprobe.engine.importance import expected_losses
from vaeprobe.study import Study
from vaeprobe.utils import cache
from vaeprobe.utils.errors import InputError

MEASURED_ROWS = 128


@true_float32()
def rounded(study: Study) -> Study:
    """The study of the model at `--precision`, with a warning that says how far that moves its losses."""
    precision = study.settings.precision
    if precision == "float32" or study.adapter is None:
        return study
    if not hasattr(study.model, "with_precision"):
        raise InputError(
            f"--precision {precision} is not available for {study.info.family} models.", "Leave it out."
        )
    model, rows = study.model.with_precision(precision), study.read().shuffled[:MEASURED_ROWS]

    def compute() -> cache.Arrays:
        documents = study.documents(rows)
        errors = expected_losses(model, documents, None) - expected_losses(study.model, documents, None)
        return {"errors": errors.numpy()}

    errors = study.cached(("rounding", precision, study.signature(rows)), compute)["errors"]
    warning = (
        f"The decoder's products are rounded to {precision}. On {len(rows)} rows, that moves a document's loss by "
        f"{errors.sum(1).mean():+.4f} nats on average, and a token's by at most {abs(errors).max():.3f}."
    )
    model.info = replace(model.info, warnings=[*model.info.warnings, warning])
    return replace(study, adapter=model)
