"""One word for what the latent holds, the local share behind it, and what to try next."""

from dataclasses import dataclass
from typing import Literal

from vaeprobe.probe import Probe
from vaeprobe.results import Run
from vaeprobe.results.catalogue import Fields
from vaeprobe.results.metrics import ANY, SHARE, Meaning

Route = Literal["decoder", "encoder", "saved"]  # the most of the model that can be run


@dataclass(kw_only=True)
class Details:
    route: Route
    draws: int = 1  # of the five sources, for each row


class Verdict(Probe[Details]):
    name = "verdict"
    question = "Local, global, a copy or collapsed? Scores each text under the z of other texts."
    title = "Local share: what does the decoder take from z?"
    rank = 8
    rests_on = ("ssl",)
    settings = ("use", "baseline", "samples", "per_class")
    other_splits = ()
    details = Details
    metrics = {
        "local_share": Meaning(
            "Local share",
            SHARE,
            "lower",
            note="Of what the decoder takes from z, the share that is the length or tied to where words stand",
            role="headline",
        ),
        "length": Meaning("Share that is the length", SHARE, "lower"),
        "places": Meaning("Share that is lost when words move", SHARE, "lower", note="Length aside"),
        "opening": Meaning(
            "Share that piles up on the first three words", SHARE, "lower", note="Length and label aside"
        ),
        "swap_cost": Meaning("Nats that another text's z costs", ANY),
        "words_kept": Meaning(
            "Share of the words that z gives away", SHARE, note="Of those that another text's z leaves open"
        ),
    }

    def route_of(self, run: Run) -> Route | None:
        return self.details_of(run).route if self.name in run.details else None

    def leaves_out(self, metric: str, before: Run, after: Run) -> bool:
        return self.route_of(before) != self.route_of(after)

    def compared_methods(self, metric: str, before: Run, after: Run) -> Fields:
        return [("route", self.route_of(before), self.route_of(after))]


PROBE = Verdict()
