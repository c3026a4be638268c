"""The queue, leases, runners, devices and a run's timeline, on the terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from housecall.protocol.admin import HeldLease, KnownDevice, KnownRunner, Offers, QueuedRun, Timeline
from housecall.protocol.spreadsheets import UploadedSpreadsheet
from housecall.protocol.text import clip
from housecall.reports.tables import local_time, table
from housecall.reports.terminal import plain


def queue_table(queued: Sequence[QueuedRun]) -> Iterator[Text]:
    rows = [
        [run.id, span(run.age_seconds), clip(run.suite, 40), run.submitted_by or "-", run.waiting] for run in queued
    ]
    return table(["RUN", "AGE", "SUITE", "SUBMITTED BY", "WHY IT WAITS"], rows)


def lease_table(leases: Sequence[HeldLease]) -> Iterator[Text]:
    def row(lease: HeldLease) -> list[str]:
        left = span(lease.seconds_left) if lease.seconds_left else "lapsed"
        return [
            lease.run_id,
            clip(lease.suite, 40),
            str(lease.attempt),
            clip(lease.device, 40),
            lease.runner_id,
            span(lease.age_seconds),
            left if lease.acknowledged else f"{left} (offered)",
            f"{lease.results:,}",
        ]

    return table(["RUN", "SUITE", "ATTEMPT", "HOLDER", "RUNNER", "AGE", "LEFT", "RESULTS"], list(map(row, leases)))


def runner_table(runners: Sequence[KnownRunner]) -> Iterator[Text]:
    def row(runner: KnownRunner) -> list[str | Text]:
        takes = {"team": "the team", "owner": runner.owner or "its owner", "session": "one session"}[runner.takes]
        held = runner.run_id or "-"
        return [runner.id, clip(runner.device, 40), _presence(runner), takes, held, *_offers(runner)]

    headings = ["RUNNER", "DEVICE", "STATE", "WORKS FOR", "HOLDS", "TARGETS", "LABELS", "CAPABILITIES"]
    return table(headings, list(map(row, runners)))


def device_table(devices: Sequence[KnownDevice]) -> Iterator[Text]:
    def row(device: KnownDevice) -> list[str | Text]:
        state = Text("revoked", "red") if device.revoked_at else _presence(device)
        owner = f"{device.owner}{' (shared)' if device.shared else ''}" if device.owner else "the team"
        paired = "yes" if device.paired else "no"
        return [
            device.id,
            clip(device.name, 40),
            state,
            owner,
            paired,
            *_offers(device)[:2],
            device.project_path or "-",
        ]

    headings = ["DEVICE", "NAME", "STATE", "OWNER", "PAIRED", "TARGETS", "LABELS", "FOLDER"]
    return table(headings, list(map(row, devices)))


def timeline_lines(timeline: Timeline) -> Iterator[Text]:
    yield plain(f"Run {timeline.run_id} of {timeline.suite}: {timeline.status}. {timeline.waiting or ''}".rstrip())
    start = timeline.moments[0].at
    rows = [
        [f"{moment.at.astimezone():%Y-%m-%d %H:%M:%S}", f"+{span((moment.at - start).total_seconds())}", moment.text]
        for moment in timeline.moments
    ]
    yield from table(["TIME", "AFTER", "WHAT"], rows)


def span(seconds: float) -> str:
    """A length of time in its two largest units."""
    minutes, rest = divmod(round(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d {hours}h" if days else f"{hours}h {minutes}m"
    return f"{minutes}m {rest}s" if minutes else f"{rest}s"


def _presence(seen: KnownRunner | KnownDevice) -> Text:
    if seen.online:
        return Text("online", "green")
    return Text(f"last seen {local_time(seen.last_seen_at)}" if seen.last_seen_at else "never connected")


def _offers(offers: Offers) -> list[str]:
    targets = [
        f"{target.name}@{clip(target.revision, 16)}" if target.revision else target.name for target in offers.targets
    ]
    labels = [f"{name}={value}" for name, value in offers.labels.items()]
    return [",".join(words) or "-" for words in (targets, labels, offers.capabilities)]


def spreadsheet_table(found: Sequence[UploadedSpreadsheet]) -> Iterator[Text]:
    rows = [[one.id, one.filename, one.uploaded_by, local_time(one.created_at), str(one.runs)] for one in found]
    return table(["SPREADSHEET", "FILE", "BY", "UPLOADED", "RUNS"], rows)
