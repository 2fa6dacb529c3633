"""A gate's decision as JUnit XML: a suite per checkpoint, a case per limit."""

from xml.etree import ElementTree as xml

from vaeprobe.reporting.blocks import visible
from vaeprobe.results.decision import GateResults, Outcome


def document(report: GateResults) -> str:
    root = xml.Element("testsuites", _counts("probe gate", report.outcomes))
    for checkpoint in dict.fromkeys(outcome.checkpoint for outcome in report.outcomes):
        own = [outcome for outcome in report.outcomes if outcome.checkpoint == checkpoint]
        suite = xml.SubElement(root, "testsuite", _counts(visible(checkpoint), own) | {"skipped": "0"})
        for outcome in own:
            name = visible(f"{outcome.name}: {outcome.rule}")
            case = xml.SubElement(suite, "testcase", classname=visible(checkpoint), name=name)
            message = visible(outcome.message)
            if outcome.status == "failed":
                xml.SubElement(case, "failure", message=message, type="rule").text = message
            else:
                xml.SubElement(case, "system-out").text = message
    xml.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{xml.tostring(root, encoding="unicode")}\n'


def _counts(name: str, outcomes: list[Outcome]) -> dict[str, str]:
    failures = sum(outcome.status == "failed" for outcome in outcomes)
    return {"name": name, "tests": str(len(outcomes)), "failures": str(failures), "errors": "0"}
