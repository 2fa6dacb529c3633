"""What lies between and around codes. Each tool is a function of a study and a request."""

from importlib import import_module
from typing import TYPE_CHECKING

from vaeprobe.probe.explore.request import Request as Request
from vaeprobe.results import Findings
from vaeprobe.results.names.beyond import EXPLORE
from vaeprobe.utils.errors import CannotRunError

if TYPE_CHECKING:
    from vaeprobe.study import Study

REQUEST = "explore request"  # the key under which a study shares its `Request`
_TOOLS = {
    "interpolate": "paths.interpolate",
    "traverse": "paths.traverse",
    "arithmetic": "paths.arithmetic",
    "neighbours": "geometry.neighbours",
    "sample": "priors.sample",
    "transfer": "transfer.transfer",
    "map": "geometry.draw_map",
    "prior": "priors.prior_distance",
    "disentanglement": "factors.disentanglement",
}


def measure(study: "Study") -> Findings:
    from vaeprobe.probe.typed import require_live

    require_live(study, "encode")
    request: Request = study.shared(REQUEST, Request)
    findings, details = Findings(), {}
    for name in [request.tool] if request.tool else [name for name, metrics in EXPLORE.items() if metrics]:
        module, _, function = _TOOLS[name].partition(".")
        try:
            found = getattr(import_module(f"{__name__}.{module}"), function)(study, request)
        except CannotRunError as refusal:
            if request.tool:
                raise
            findings.skip((f"explore.{metric}" for metric in EXPLORE[name]), refusal.cause)
        else:
            details[name], found.details = found.details, {}
            findings.merge(found)
    findings.details["explore"] = details
    return findings
