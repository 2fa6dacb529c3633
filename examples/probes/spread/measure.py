from vaeprobe.results import Findings, statistics
from vaeprobe.study import Study

from . import PROBE, Details


def measure(study: Study) -> Findings[Details]:
    rows = study.rows(1000)  # unless --limit or --full says otherwise
    norms = study.latents(rows).flatten(1).norm(PROBE.options_of(study.settings).power, dim=1)
    findings = Findings(details=Details(farthest=rows[int(norms.argmax())].text))
    findings.add("spread.norm", statistics.mean(norms), rows)
    return findings
