"""A `--target` that comes without a suite."""

from housecall.protocol.base import Spec
from housecall.protocol.targets import AnyTarget, TargetSpec
from housecall.protocol.text import well_formed
from housecall.suites.explain import validate


class _Given(Spec):
    target: TargetSpec


def read_target(text: str) -> AnyTarget:
    """Raises SuiteError, in the words that `run --target` would use."""
    return validate(_Given, {"target": well_formed(text)}, lambda where, message: f"--target: {message}").target
