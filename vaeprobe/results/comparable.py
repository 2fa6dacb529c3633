"""Whether a metric means the same in two runs. Each carries its settings (`Report.standalone_runs`)."""

from collections.abc import Iterator, Mapping
from typing import Any

from vaeprobe.results.report import Run
from vaeprobe.utils.errors import InputError

Fields = Iterator[tuple[str, object, object]]  # a field's name, and its value on each side

_OWN_BASELINES = {"self", "fitted"}  # two estimates of one thing: the decoder's loss without z
_DECODING = ("use", "decode", "beam_width")
_METHOD = {
    "memorization": _DECODING,
    "samples": _DECODING,
    "paraphrase": _DECODING,
    "agreement": (*_DECODING, "classifier", "label_map"),
    "position": ("use",),
    "likelihood": ("use",),
    "ssl": (),
    "pooling": (),
    "dataset": (),
}


def require_same_settings(name: str, sides: Mapping[str, Mapping[str, Any]]) -> None:
    """The part that can be checked before a model runs. `sides` names the two sets of settings."""
    first, second = sides.values()
    _refuse(name, list(sides), _settings(name, first, second))


def require_comparable(name: str, before: Run, after: Run) -> None:
    sides = [before.checkpoint.name, after.checkpoint.name]
    _refuse(name, sides, _settings(name, before.settings, after.settings))
    _refuse(name, sides, _data(name, before, after))
    _refuse(name, sides, _method(name, before, after))


def left_out(name: str, before: Run, after: Run) -> bool:
    """Whether the models themselves, and no setting, keep a metric from being compared."""
    if name.startswith("budget."):
        return (
            len({run.details.get("budget", {}).get("baseline") == "stand-in" for run in (before, after)}) > 1
        )
    return _needs_same_vocabulary(name) and vocabularies_differ(before, after)


def _needs_same_vocabulary(name: str) -> bool:
    return name == "likelihood.iw_ppl"


def vocabularies_differ(before: Run, after: Run) -> bool:
    return len({run.checkpoint.vocabulary_sha256 for run in (before, after)} - {None}) > 1


def _refuse(name: str, sides: list[str], fields: Fields) -> None:
    for field, first, second in fields:
        if first != second:
            shown = ["not set" if value is None else str(value) for value in (first, second)]
            if "sha256" in field:
                shown = [value[:12] for value in shown]
            raise InputError(
                f"{name} cannot be compared: `{field}` is {shown[0]} for {sides[0]} "
                f"and {shown[1]} for {sides[1]}.",
                "Use likelihood.iw_ppl_word, which counts words."
                if field == "vocabulary_sha256"
                else "Measure both with the same data and settings, or give the checkpoints themselves.",
            )


def _settings(name: str, first: Mapping[str, Any], second: Mapping[str, Any]) -> Fields:
    probe = name.partition(".")[0]
    one, other = _effective(first, probe), _effective(second, probe)
    for field in ("split", "full", "limit", "precision", *_METHOD.get(probe, ("use",))):
        yield field, one.get(field), other.get(field)


def _effective(settings: Mapping[str, Any], probe: str) -> dict[str, Any]:
    """A default that was typed is the same as one that was not."""
    decode = settings.get("decode") or ("greedy" if probe == "paraphrase" else "beam")
    return {
        **settings,
        "precision": settings.get("precision") or "float32",
        "full": bool(settings.get("full")),
        "use": "mu" if settings.get("use") == "mu" else "z",
        "decode": decode,
        "beam_width": settings.get("beam_width") if decode == "beam" else None,
        "label_map": settings.get("label_map") or None,
    }


def _data(name: str, before: Run, after: Run) -> Fields:
    for run in (before, after):
        if run.data is None or run.data.split not in run.data.sha256:
            raise InputError(
                f"{name} cannot be compared: {run.checkpoint.name} does not record its `data`.",
                "Write that report again.",
            )
    assert before.data and after.data
    yield "split", before.data.split, after.data.split
    first, second, probe = before.data.sha256, after.data.sha256, name.partition(".")[0]
    splits = [before.data.split]
    if _reads_training_rows(name, before.settings, "train" in first and "train" in second):
        splits.append("train")
    if probe == "ssl" and name.endswith("_all") and "train" in first:  # it stops early on these rows
        splits.append("valid")
    for split in splits:
        yield f"data.sha256.{split}", first.get(split), second.get(split)


def _reads_training_rows(name: str, settings: Mapping[str, Any], both_read_them: bool) -> bool:
    probe = name.partition(".")[0]
    if probe not in _METHOD:  # a probe that is not listed here may read them
        return both_read_them
    if probe == "agreement":
        return not settings.get("classifier")
    return probe in ("ssl", "dataset") or name.endswith("_label_only")


def _method(name: str, before: Run, after: Run) -> Fields:
    """What the probe itself settled on."""
    probe = name.partition(".")[0]
    first, second = (run.details.get(probe, {}) for run in (before, after))
    fields = []
    if probe in ("position", "budget") and name != "position.total_loss":
        hashed = first.get("baseline_sha256") and second.get("baseline_sha256")
        fields = ["baseline_sha256" if hashed else "baseline_path", "samples"]
        if not {first.get("baseline"), second.get("baseline")} <= _OWN_BASELINES:
            fields.insert(0, "baseline")
    elif probe == "agreement" and "classifier_sha256" in first.keys() & second.keys():
        fields = ["classifier_sha256"]
    elif name.startswith("likelihood.iw_") and "samples" in first.keys() & second.keys():
        fields = ["samples"]
    yield from ((field, first.get(field), second.get(field)) for field in fields)
    if _needs_same_vocabulary(name) and vocabularies_differ(before, after):
        yield "vocabulary_sha256", before.checkpoint.vocabulary_sha256, after.checkpoint.vocabulary_sha256
