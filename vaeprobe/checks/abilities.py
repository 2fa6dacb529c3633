"""Which probes a model can answer, from what it declares."""

from collections.abc import Mapping

from vaeprobe.protocols import Capability, info_of, why_not

# What each probe needs of the model: its capabilities, then the conditions below.
_NEEDS: dict[str, tuple[tuple[Capability, ...], tuple[str, ...]]] = {
    "memorization": (("decode",), ("code", "text")),
    "budget": (("encode",), ("latent", "text", "z_alone")),
    "position": (("score",), ("latent",)),
    "ssl": (("encode",), ("latent",)),
    "pooling": (("states",), ("latent", "max_pooled")),
    "agreement": (("decode",), ("code", "text")),
    "likelihood": (("encode",), ("anything",)),
    "samples": (("decode",), ("code", "text")),
    "content": (("encode",), ("latent", "text")),
    "saliency": (("encode",), ("latent", "live")),
    "explore": (("decode",), ("latent", "live", "vector")),
}


def obstacles(model: object, broken: Mapping[Capability, str] | None = None) -> dict[str, str | None]:
    """Why each probe cannot run, or None. A probe may still find the corpus too small or unlabelled."""
    info = info_of(model)
    no_latent = "the file holds no latents" if info.recorded else "the model has no latent"
    conditions = {
        "latent": (info.has_latent, no_latent),
        "code": (info.has_latent or info.recorded, no_latent),
        "anything": (info.has_latent or why_not(model, "score") is None, no_latent),
        "text": (info.has_text, "the saved vectors come without their texts"),
        "live": (not info.recorded, "saved outputs hold no model"),
        "vector": (not info.latent_is_summary, "the decoder reads the encoder's states, not z"),
        "z_alone": (not (info.sees_source or info.paraphraser), "the decoder need not write the text from z"),
        "max_pooled": (info.max_pooled, "the encoder does not max-pool"),
    }
    found = {}
    for probe, (capabilities, names) in _NEEDS.items():
        reasons = [conditions[name][1] for name in names if not conditions[name][0]]
        reasons += filter(None, (why_not(model, need) or (broken or {}).get(need) for need in capabilities))
        found[probe] = reasons[0] if reasons else None
    return found
