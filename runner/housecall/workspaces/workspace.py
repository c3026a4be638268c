"""The folder in which an agent works, with what its checks need in order to run there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from housecall.processes.sandbox import Sandbox


@dataclass(frozen=True)
class Workspace:
    folder: Path
    scratch: Path  # the trial's own folder, which the agent never sees
    sandbox: Sandbox
    env: Mapping[str, str] = field(repr=False)
    suite_dir: Path
    # What `fill` was given, so that a `tests` check can put back the case's own tests and their settings.
    setup: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Path] = field(default_factory=dict)
    readable: Sequence[Path] = ()  # folders beside it that `env` names
