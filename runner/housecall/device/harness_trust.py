"""What this device takes of an assert-ai job. assert-ai runs whatever its configuration names, so none is passed on."""

from pathlib import Path

from pydantic import ValidationError

from housecall.device.trust import Forbidden, Policy, not_understood
from housecall.paths import contained
from housecall.protocol.assert_ai import BUNDLE, HarnessSpec
from housecall.protocol.frames import EvalJob, JobFile
from housecall.protocol.text import clip, printable


def read_harness_job(job: EvalJob, policy: Policy) -> HarnessSpec:
    """The spec, rebuilt from the keys that are allowed. Raises Forbidden, also with --allow-exec."""
    policy.require_envelope(job)
    for file in job.files:
        _require_known(file)
    try:
        spec = HarnessSpec.model_validate(job.spec)
    except ValidationError as error:
        raise not_understood(error) from None
    policy.require_known_providers(spec.model_names)
    return spec


def _require_known(file: JobFile) -> None:
    """The runner writes its own copy of the bundle, so a file that differs from that would be lost in silence."""
    what = f'The run\'s file "{clip(printable(file.path), 200)}"'
    try:
        contained(Path("bundle"), file.path)
    except ValueError as error:
        raise Forbidden(f"{what} {error}. Nothing was written.") from None
    if file.text is None or BUNDLE.get(file.path) != file.text:
        raise Forbidden(
            f"{what} is not one that this runner takes. Nothing was written. "
            "If the server is newer, upgrade Housecall on the device."
        )
