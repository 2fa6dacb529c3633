"""The checks before a probe see a sample. This counts every row that is too long for the model."""

from vaeprobe.probe.study import ENCODED_ROWS, Study
from vaeprobe.protocols import Tokenizer


def cut_notes(study: Study) -> list[str]:
    if not isinstance(study.model, Tokenizer):
        return []
    rows = study.rows(ENCODED_ROWS)
    cut = sum(study.model.tokenize(row.text).truncated for row in rows)
    return [f"The model reads only the beginning of {cut:,} of {len(rows):,} rows."] if cut else []
