"""What a run says to the question whether its model models the text."""

from vaeprobe.results.report import Findings


def was_checked(findings: Findings) -> bool:
    return "fitness" in findings.details


def unfit_because(findings: Findings) -> str | None:
    if was_checked(findings):
        fault: str | None = findings.details["fitness"]["fault"]
        return fault
    # Reports from before the check have only a warning.
    return next((warning for warning in findings.warnings if "than a uniform guess" in warning), None)
