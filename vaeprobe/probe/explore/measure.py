from collections.abc import Callable

from vaeprobe.probe.explore import (
    METRICS_BY_TOOL,
    PROBE,
    Request,
    erasure,
    factors,
    geometry,
    paths,
    priors,
    transfer,
)
from vaeprobe.probe.explore.details import Details
from vaeprobe.results import Findings
from vaeprobe.study import Study
from vaeprobe.utils.errors import CannotRunError

_TOOLS: dict[str, Callable[[Study, Request], Findings]] = {
    "interpolate": paths.interpolate,
    "traverse": paths.traverse,
    "arithmetic": paths.arithmetic,
    "neighbours": geometry.neighbours,
    "sample": priors.sample,
    "transfer": transfer.transfer,
    "erase": erasure.erase,
    "map": geometry.draw_map,
    "prior": priors.prior_distance,
    "disentanglement": factors.disentanglement,
}


def measure(study: Study) -> Findings[Details]:
    request, findings = PROBE.options_of(study.settings), Findings(details=Details())
    for name in [request.tool] if request.tool else METRICS_BY_TOOL:
        try:
            found = _TOOLS[name](study, request)
        except CannotRunError as refusal:
            if request.tool:
                raise
            findings.skip((f"explore.{metric}" for metric in METRICS_BY_TOOL[name]), refusal.cause)
        else:
            setattr(findings.details, name, found.details)
            findings.merge(found)
    return findings
