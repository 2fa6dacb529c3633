"""Which tokens each vector of a latent holds: swap one slot for another text's, and see where the loss rises."""

from collections.abc import Sequence
from dataclasses import dataclass

from vaeprobe.corpus import Split
from vaeprobe.probe import Probe
from vaeprobe.protocols import needs
from vaeprobe.results import Run
from vaeprobe.results.metrics import ANY, AT_LEAST_ONE, NOT_NEGATIVE, SHARE, Meaning, background


@dataclass(frozen=True)
class Details:
    use: str
    shares: list[list[float]]  # [slot][position]: of the loss that all swaps add at that position


class Locality(Probe[Details]):
    name = "locality"
    question = "Which words does each latent vector hold?"
    title = "Locality: which words does each latent vector hold?"
    rank = 6
    needs = (*needs.MOVED_CODES, needs.scorer)
    other_splits = ()
    details = Details
    metrics = {
        "own_share": Meaning(
            "Own share",
            SHARE,
            note="Of the loss that swapping one slot adds, the share on the tokens where that slot matters most",
            role="headline",
        ),
        "own_share_even": background(
            "Own share of an even code", SHARE, "The own share if every slot mattered alike at every token"
        ),
        "own_tokens": Meaning(
            "Own tokens a slot",
            NOT_NEGATIVE,
            note="At how many tokens a slot matters most, with slots weighted by the loss that they add",
        ),
        "swap_loss": Meaning("Nats that a swap adds", ANY),
        "slots": background("Slots a text", AT_LEAST_ONE),
    }

    def lacks(self, latent: Sequence[int], evaluated: Split | None) -> str | None:
        return "the latent is one vector, not a row of slots" if len(latent) < 2 else None

    def in_report(self, run: Run, evaluated: Split) -> bool:
        return run.verdict == "copy"


PROBE = Locality()
