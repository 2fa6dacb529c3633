"""One word for what the latent holds, the findings behind it, and what to try next."""

from vaeprobe.probe import Probe


class Verdict(Probe):
    name = "verdict"
    question = "Local, global, a copy or collapsed? Runs only the probes that the verdict rests on."
    rank = 1000  # it quotes whatever else was found
    rests_on = ("budget", "position", "ssl", "likelihood")
    settings = ("use", "baseline", "samples", "per_class")


PROBE = Verdict()
