"""Check submitted work, and turn it into what is stored. This blocks: call it on a thread."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from housecall.protocol.capabilities import needs_of
from housecall.protocol.cases import Case, StoredCases, dump_cases
from housecall.protocol.checks import WithheldCheck
from housecall.protocol.grading import find_faults
from housecall.protocol.providers import providers_of
from housecall.protocol.sessions import Work
from housecall.protocol.suite import RunSpec
from housecall.protocol.targets import NamedTarget, WithheldTarget
from housecall_server.artifacts.blobs import Blobs
from housecall_server.errors import Invalid
from housecall_server.settings import Settings
from housecall_server.web.bodies import Limit, parse, quoted


class Outline(NamedTuple):
    """What the server needs to know of a spec without opening it. Each field but `files` is a column of its runs."""

    suite: str
    run: str
    target: str
    judge: str | None
    gate: dict[str, Any]
    case_count: int
    repeats: int
    cases_sha256: str | None
    deadline_seconds: float
    needs_exec: bool
    needs_offered_target: bool
    target_name: str | None
    providers: list[str]
    generates: bool = False
    engine: str = "housecall"
    target_needs: list[str] | None = None
    files: dict[str, int] | None = None  # the size of each input file, by its hash


class Submitted(NamedTuple):
    outline: Outline
    body: dict[str, Any]
    case_ids: list[str]


def as_submitted(spec: RunSpec, whole: RunSpec | None = None, stored: StoredCases | None = None) -> Submitted:
    """For a spec without faults. If its cases are `stored`, `whole` has them inline."""
    whole = whole or spec
    judge = spec.judge or (spec.behavior.model if spec.behavior else None)
    withheld = spec.target.providers if isinstance(spec.target, WithheldTarget) else []
    outline = Outline(
        suite=spec.suite,
        run=spec.run,
        target=quoted(spec.target.describe(), 500),
        judge=judge.title if judge else None,
        gate=spec.gate.as_written(),
        case_count=spec.case_count,
        repeats=spec.repeats,
        cases_sha256=stored.sha256 if stored else None,
        deadline_seconds=spec.deadline,
        needs_exec=bool(whole.needs_exec()),
        needs_offered_target=isinstance(spec.target, NamedTarget),
        target_name=spec.target.name if isinstance(spec.target, NamedTarget) else None,
        files={file.sha256: file.size for case in whole.inline_cases for file in case.files} or None,
        target_needs=needs_of(whole) if isinstance(spec.target, NamedTarget) else None,
        generates=spec.behavior is not None,
        providers=sorted({*providers_of(whole.models()), *withheld}),
    )
    body = (spec.model_copy(update={"cases": stored}) if stored else spec).as_written()
    # What a run shows as unscored if it ends before its cases are written.
    unwritten = [f"unwritten-{number + 1}" for number in range(spec.case_count)] if spec.behavior else []
    return Submitted(outline, body, unwritten or [case.id for case in whole.inline_cases])


@dataclass
class Intake:
    """`remote` work is executed from what is stored here, so none of it may be withheld."""

    team_id: str
    blobs: Blobs
    settings: Settings
    remote: bool
    # The runs of a matrix share their cases.
    _last_loaded: tuple[StoredCases, list[Case]] | None = field(default=None, init=False)

    def accept(self, work: Work) -> list[Submitted]:
        return [self._accept(spec) for spec in work.specs()]

    def _accept(self, spec: RunSpec) -> Submitted:
        whole = self.checked(spec)
        self._require_files(whole)
        stored = spec.cases if isinstance(spec.cases, StoredCases) else self._spill(spec.cases)
        return as_submitted(spec, whole, stored)

    def _require_files(self, spec: RunSpec) -> None:
        files = {(file.sha256, file.size): file for case in spec.inline_cases for file in case.files}
        if sum(size for _, size in files) > self.settings.max_suite_bytes:
            advice = "Split the suite, or raise HOUSECALL_MAX_SUITE_BYTES on the server."
            raise Limit(self.settings.max_suite_bytes, "a suite's files", advice).refusal()
        for (sha256, size), file in files.items():
            if self.blobs.size(self.team_id, sha256) != size:
                raise Invalid(
                    f'The team has no blob with the hash and size of the file "{quoted(file.name, 100)}". '
                    f"Upload it first, with PUT /api/v1/blobs/{sha256}."
                )

    def checked(self, spec: RunSpec) -> RunSpec:
        """The spec with its cases inline, unless it has a fault."""
        where = f'Suite "{spec.suite}", run "{spec.run}"'
        # Too many trials is the first fault that is looked for, and needs no case to be read.
        if isinstance(spec.cases, StoredCases) and spec.trial_count <= self.settings.max_trials:
            spec = spec.model_copy(update={"cases": self._load(spec.cases)})
        if fault := next(find_faults(spec, self.settings.max_trials), None):
            raise Invalid(f"{where}, at {'.'.join(map(str, fault.where))}: {quoted(fault.message, 600)}")
        withheld = (isinstance(part, WithheldTarget | WithheldCheck) for part in (spec.target, *spec.written_checks()))
        if self.remote and any(withheld):
            raise Invalid(f"{where}: no runner can execute a withheld target or check. Send its definition.")
        return spec

    def _load(self, stored: StoredCases) -> list[Case]:
        if self._last_loaded and self._last_loaded[0] == stored:
            return self._last_loaded[1]
        name = f"blob {stored.sha256[:12]}"
        size = self.blobs.size(self.team_id, stored.sha256)
        if size is None:
            raise Invalid(f"The team has no {name}. Upload the cases first, with PUT /api/v1/blobs/{stored.sha256}.")
        if size != stored.size:
            raise Invalid(f'The {name} has {size:,} bytes, not {stored.size:,}. Correct "size".')
        lines = self.blobs.read(self.team_id, stored.sha256).split(b"\n")
        if (count := sum(1 for line in lines if line.strip())) != stored.count:
            raise Invalid(f'The {name} holds {count:,} cases, not {stored.count:,}. Correct "count".')
        cases = [_read_case(line, f"Line {number} of {name}") for number, line in enumerate(lines, 1) if line.strip()]
        self._last_loaded = stored, cases
        return cases

    def _spill(self, cases: list[Case]) -> StoredCases | None:
        """Move a long case list to a blob, so that frames stay small."""
        content = dump_cases(cases)
        if len(content) <= self.settings.max_inline_cases_bytes:
            return None
        return self._put(content, len(cases))

    def store(self, cases: list[Case]) -> StoredCases:
        return self._put(dump_cases(cases), len(cases))

    def _put(self, content: bytes, count: int) -> StoredCases:
        sha256 = hashlib.sha256(content).hexdigest()
        self.blobs.put(self.team_id, sha256, content)
        return StoredCases(sha256=sha256, size=len(content), count=count)


def _read_case(line: bytes, where: str) -> Case:
    """A runner gets the blob as it is, so a line must be readable without any mending."""
    try:
        case = Case.model_validate_json(line)
    except (ValueError, RecursionError, OverflowError):
        parse(line, Case, where)
        raise Invalid(f"{where} is not well-formed UTF-8 JSON.") from None
    if b"NaN" in line or b"Infinity" in line:
        parse(line, Case, where)
    return case
