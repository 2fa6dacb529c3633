"""Is the model read correctly? Checks of any adapter, built-in or your own."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from vaeprobe.checks import consistency, health
from vaeprobe.checks.inputs import CheckInputs, CheckWarning
from vaeprobe.protocols import Encoder, info_of
from vaeprobe.protocols.labels import any_label
from vaeprobe.results.diagnosis import Check, Diagnosis
from vaeprobe.results.report import Checkpoint
from vaeprobe.utils.errors import (
    AdapterError,
    CannotRunError,
    CheckFailedError,
    InputError,
    ProbeError,
    is_out_of_memory,
)
from vaeprobe.utils.progress import stage

__all__ = ["diagnose", "is_decoder_crash", "preflight"]

Test = Callable[[CheckInputs], str]
_CONSISTENCY = (
    consistency.repeatable,
    consistency.order,
    consistency.batch_mates,
    consistency.padding,
    consistency.causal,
    consistency.stepwise,
    consistency.latent_path,
)
_HEALTH = (health.decoding, health.vocabulary, health.fit, health.variance, health.posterior)
_ALL = (health.weights, health.outputs, *_CONSISTENCY, *_HEALTH)
_FOUNDATIONS = ("weights", "outputs", "repeatable")  # after one of these fails, the rest would only echo it
_DECODER_CHECKS = ("stepwise", "decoding")


def diagnose(model: object, texts: Sequence[str] = ()) -> Diagnosis:
    """Run every check, on `texts` if there are any. Nothing is raised for a failed one."""
    info = info_of(model)
    checks = [
        Check(check.name, "warning", info.doubts[check.name])
        if check.status == "passed" and check.name in info.doubts
        else check
        for check in _run(model, texts, _ALL)
    ]
    vocabulary = getattr(getattr(model, "token_space", None), "sha256", None)
    return Diagnosis(
        Checkpoint(
            info.path, info.sha256, info.family, vocabulary_sha256=vocabulary, model=info.architecture
        ),
        notes=list(info.notes),
        warnings=[each for each in info.warnings if all(each != check.message for check in checks)],
        checks=checks,
        exit_code=CheckFailedError.exit_code if any(check.status == "failed" for check in checks) else 0,
    )


def preflight(model: Any, texts: Sequence[str]) -> list[str]:
    """The checks before a probe. Returns warnings, and raises for whatever would make the numbers wrong.

    A decoder that crashes is marked unavailable in `model.info`, so that the other probes still run.
    """
    info = info_of(model)
    tests: list[Test] = [health.outputs, health.decoding, health.vocabulary, health.variance]
    if (
        info.fingerprint is None or info.family == "wrapped"
    ):  # a built-in adapter's wiring is tested, and loading has checked the rest
        tests = [health.weights, health.outputs, *_CONSISTENCY, *tests[1:]]
    checks = _run(model, texts, tests)
    warnings = [str(check) for check in checks if check.status == "warning"]
    if crash := next(filter(is_decoder_crash, checks), None):
        try:
            model.info = replace(
                info, unavailable={**info.unavailable, "decode": f"decoding fails. {crash.message}"}
            )
        except AttributeError:  # a read-only `info`: the failure stands
            pass
        else:
            warnings.append(f"Probes that decode are left out. {crash.message}")
            checks = [check for check in checks if not is_decoder_crash(check)]
    Diagnosis(checks=checks).raise_for_failures()
    return warnings


def is_decoder_crash(check: Check) -> bool:
    return check.name in _DECODER_CHECKS and check.crashed


def _run(model: object, texts: Sequence[str], tests: Sequence[Test]) -> list[Check]:
    if not isinstance(model, Encoder) or isinstance(model, str | type):
        raise InputError(
            f"A {type(model).__name__} is not an adapter: it has no `encode`.", "See docs/adapters.md."
        )
    if isinstance(texts, str):
        raise InputError("`texts` is one string.", "Give a list of texts.")
    if not texts and (own := getattr(model, "corpus", None)) and info_of(model).recorded:
        texts = [row.text for row in own[next(iter(own.readers))].shuffled]
    inputs, checks = CheckInputs(model, texts), list[Check]()
    with stage("Checking the model", len(tests)) as advance, torch.no_grad(), any_label():
        for test in tests:
            broken = [
                check.name for check in checks if check.status == "failed" and check.name in _FOUNDATIONS
            ]
            if broken:
                checks.append(Check(test.__name__, "skipped", f"the check {broken[0]!r} failed"))
            elif inputs.info.recorded and test in _CONSISTENCY:
                checks.append(Check(test.__name__, "skipped", "saved outputs hold no model"))
            else:
                checks.append(_outcome(test, inputs))
            advance(1)
    return checks


def _outcome(test: Test, inputs: CheckInputs) -> Check:
    name = test.__name__
    try:
        return Check(name, "passed", test(inputs))
    except CheckWarning as doubt:
        return Check(name, "warning", *doubt.args)
    except CannotRunError as refusal:
        return Check(name, "skipped", refusal.cause)
    except (AdapterError, CheckFailedError) as error:
        return Check(name, "failed", error.cause, error.fix)
    except ProbeError:  # a file or an option is at fault
        raise
    except Exception as error:  # the adapter is anyone's code
        if is_out_of_memory(error):  # no fault of the adapter's, and no reason to go on without its decoder
            raise
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((frame for frame in frames[::-1] if "site-packages" not in frame.filename), frames[-1])
        reason = str(error).strip().partition("\n")[0][:300].rstrip(".")
        message = f"The adapter raised {type(error).__name__}: {reason} (at {frame.filename}:{frame.lineno})."
        return Check(name, "failed", message, "See the protocols in docs/adapters.md.", crashed=True)
