"""The tables of teams, runs and leases. A change to any table needs a migration. Times are seconds since the epoch."""

import json
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

from housecall.protocol.text import dump_json
from housecall_server.db.indexes import partial_index


class JsonText(TypeDecorator[Any]):
    """JSON kept as text, which unlike jsonb holds any string and reads the same on both databases."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def _team() -> Column[str]:
    return Column("team_id", Text, ForeignKey("teams.id"), nullable=False)


def _run(*, primary_key: bool = True) -> Column[int]:
    return Column("run_pk", Integer, ForeignKey("runs.pk", ondelete="CASCADE"), primary_key=primary_key, nullable=False)


teams = Table(
    "teams",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    _team(),
    Column("token_hash", Text, nullable=False, unique=True),
    Column("prefix", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    # Null for a key of the team.
    Column("user_id", Text, ForeignKey("users.id"), index=True),
    Column("created_at", Double, nullable=False),
    # For a person's key that another of theirs made. It ends with that one, or a lost key could outlive its revocation.
    Column("parent_id", Text, index=True),
    Column("last_used_at", Double),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    # For a login, the machine that asked for it, if that said so.
    Column("machine_id", Text),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    _team(),
    # Who submitted it. A key of the team has no user, and a person in a browser has no key.
    Column("user_id", Text, ForeignKey("users.id")),
    Column("key_id", Text, ForeignKey("api_keys.id")),
    # These four are null for runs that were queued directly.
    Column("token_hash", Text, unique=True),
    Column("expires_at", Double),
    Column("claimed_at", Double),
    Column("device_id", Text),
    # The behaviors that a claim is to render, and those that could not be.
    Column("behavior_order", JsonText),
    Column("problems", JsonText),
    Column("idempotency_hash", Text),
    Column("request_hash", Text),
    Column("created_at", Double, nullable=False),
    UniqueConstraint("team_id", "idempotency_hash"),
)

# What was submitted: written once, and large, so it is kept out of the row that every heartbeat rewrites.
specs = Table(
    "specs",
    metadata,
    Column("pk", Integer, primary_key=True),
    Column("session_id", Text, ForeignKey("sessions.id"), nullable=False, index=True),
    Column("outline", JsonText, nullable=False),
    Column("body", JsonText, nullable=False),
    Column("case_ids", JsonText, nullable=False),
)

runners = Table(
    "runners",
    metadata,
    Column("id", Text, primary_key=True),
    _team(),
    Column("token_hash", Text, nullable=False, unique=True),
    # Set for a runner that a claim made, which serves that session alone.
    Column("session_id", Text, ForeignKey("sessions.id")),
    Column("device_id", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("capabilities", JsonText, nullable=False),
    Column("labels", JsonText, nullable=False),
    Column("targets", JsonText, nullable=False),
    Column("target_capabilities", JsonText),
    Column("device", JsonText, nullable=False),
    # The credential behind it, with which it stands or falls.
    Column("user_id", Text, ForeignKey("users.id")),
    Column("key_id", Text, ForeignKey("api_keys.id")),
    Column("pairing_id", Text, ForeignKey("pairings.id")),
    # Set when it takes only that person's runs.
    Column("owner_id", Text),
    # Why it was put out for good, as a key of `standing.REASONS`.
    Column("ended", Text),
    # The one stream or poll that may be offered runs.
    Column("connection_id", Text, index=True),
    Column("online_until", Double, nullable=False),
    Column("last_seen_at", Double),
    Column("created_at", Double, nullable=False),
    Index(None, "team_id", "online_until"),
    Index(None, "team_id", "device_id"),
)

runs = Table(
    "runs",
    metadata,
    # The order of the queue and of listings. `id` is what the API shows.
    Column("pk", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    _team(),
    Column("session_id", Text, ForeignKey("sessions.id"), nullable=False, index=True),
    Column("spec_pk", Integer, ForeignKey("specs.pk"), nullable=False),
    Column("parent_run_id", Text),
    Column("rescored", Boolean, nullable=False, default=False),
    # True for a retry that carried its parent's results over.
    Column("continues", Boolean),
    Column("source", JsonText),
    # The branch that it may stand for as a baseline. Null if it had uncommitted changes.
    Column("branch", Text),
    Column("filtered", Boolean, nullable=False, default=False),
    # Its session's user, here too because matching reads it.
    Column("submitted_by", Text),
    # The spec's outline
    Column("suite", Text, nullable=False),
    Column("run", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("judge", Text),
    Column("engine", Text, nullable=False, default="housecall"),
    # Its cases are generated, so until the plan `case_count` is only how many were asked for.
    Column("generates", Boolean, nullable=False, default=False),
    Column("gate", JsonText, nullable=False),
    Column("case_count", Integer, nullable=False),
    Column("repeats", Integer, nullable=False),
    Column("cases_sha256", Text),
    Column("deadline_seconds", Double, nullable=False),
    Column("needs_exec", Boolean, nullable=False),
    Column("needs_offered_target", Boolean, nullable=False),
    Column("target_name", Text),
    Column("providers", JsonText, nullable=False),
    # The capabilities that an offered target must have, if it declares any.
    Column("target_needs", JsonText),
    # Who may take it. A claimed run goes to `runner_id` alone; for any other, that is who had it last.
    Column("claimed", Boolean, nullable=False),
    Column("runner_id", Text, ForeignKey("runners.id"), index=True),
    Column("device_id", Text),
    Column("labels", JsonText, nullable=False),
    Column("leased_target", JsonText),
    Column("queue_expires_at", Double),
    # The lease: null unless the run is running. `holder_id` is unique, so a runner holds one run at a time.
    Column("holder_id", Text, unique=True),
    Column("lease_hash", Text),
    Column("leased_at", Double),
    Column("lease_expires_at", Double),
    Column("acknowledged", Boolean, nullable=False, default=False),
    # Outlives the lease, whose holder may still read the run's report.
    Column("last_lease_hash", Text),
    # How far it has come
    Column("status", Text, nullable=False),
    Column("attempt", Integer, nullable=False, default=0),
    Column("attempt_results", Integer, nullable=False, default=0),
    Column("fruitless_attempts", Integer, nullable=False, default=0),
    Column("earlier_leased_seconds", Double, nullable=False, default=0),
    Column("last_event", Integer, nullable=False, default=0),
    Column("plan_hash", Text),
    Column("progress", JsonText),
    Column("tally", JsonText),
    Column("notes", JsonText),
    Column("agent_version", Text),
    # Null for a run without workspaces. Once false, it stays so.
    Column("confined", Boolean),
    # How it ended
    Column("completion_hash", Text),
    # True if the agent's code changed while it ran.
    Column("mixed", Boolean),
    Column("error", Text),
    Column("summary", JsonText),
    Column("verdict", JsonText),
    Column("baseline", JsonText),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("ended_at", Double),
    Index(None, "team_id", "pk"),
    Index(None, "team_id", "suite", "pk"),
    Index(None, "status", "team_id", "pk"),
)

attempts = Table(
    "attempts",
    metadata,
    _run(),
    Column("attempt", Integer, primary_key=True),
    Column("runner_id", Text, ForeignKey("runners.id"), nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("ending", Text),
    Column("reason", Text),
    Column("results", Integer, nullable=False, default=0),
    # The server ended it, and has yet to tell the runner.
    Column("cancel_owed", Boolean, nullable=False, default=False),
    partial_index("ix_attempts_cancel_owed", "runner_id", where="cancel_owed", on_sqlite="cancel_owed = 1"),
)

# One narrow row for each planned trial. `outcome` is null until it has a result, or the run ends.
trials = Table(
    "trials",
    metadata,
    _run(),
    Column("position", Integer, primary_key=True),
    Column("case_id", Text, nullable=False),
    Column("repeat", Integer, nullable=False),
    Column("case_hash", Text, nullable=False),
    Column("started_attempt", Integer),
    Column("outcome", Text),
    Column("score", Double),
    Column("attempt", Integer),
    Column("size", Integer),
    Column("seconds", Double),
    Column("turns", Integer),
    Column("tool_calls", Integer),
    # "cached" or "skipped", for a trial in which the agent was not asked.
    Column("mark", Text),
    # True once its result says that the case is known to fail.
    Column("xfail", Boolean),
    UniqueConstraint("run_pk", "case_id", "repeat"),
    partial_index("ix_trials_outcome", "run_pk", "outcome", "position", where="outcome IS NOT NULL"),
)

# A trial's TrialResult, as the JSON that the API serves.
results = Table(
    "results",
    metadata,
    _run(),
    Column("position", Integer, primary_key=True),
    Column("body", Text, nullable=False),
)

# A run's WorldStart. It may be megabytes, so it is kept out of the run's row.
worlds = Table(
    "worlds",
    metadata,
    _run(),
    Column("body", Text, nullable=False),
)

events = Table(
    "events",
    metadata,
    _run(),
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("data", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)

artifacts = Table(
    "artifacts",
    metadata,
    _run(),
    Column("name", Text, primary_key=True),
    Column("sha256", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("updated_at", Double, nullable=False),
    # Orders the uploads of one attempt.
    Column("sequence", Double),
)

# The blobs that a run holds beside its artifacts: the files that its trials generated, and a remote run's input files.
run_files = Table(
    "run_files",
    metadata,
    _run(),
    Column("sha256", Text, primary_key=True),
    Column("size", Integer, nullable=False),
)

watchers = Table(
    "watchers",
    metadata,
    Column("id", Text, primary_key=True),
    _run(primary_key=False),
    Column("user_id", Text),
    Column("name", Text, nullable=False, default=""),
    Column("expires_at", Double, nullable=False),
    Index(None, "run_pk"),
)

# What a generation stage made, under the hash of its inputs. Regenerating adds a row, and changes none.
generations = Table(
    "generations",
    metadata,
    Column("pk", Integer, primary_key=True),
    _team(),
    Column("key", Text, nullable=False),
    Column("value", JsonText, nullable=False),
    Column("created_at", Double, nullable=False),
    Index(None, "team_id", "key", "pk"),
)

generations_used = Table(
    "generations_used",
    metadata,
    _run(),
    Column("generation_pk", Integer, ForeignKey("generations.pk"), primary_key=True),
)

# A session's Terms. A saved baseline makes them large, so they are kept out of its row.
session_terms = Table(
    "session_terms",
    metadata,
    Column("session_id", Text, ForeignKey("sessions.id"), primary_key=True),
    Column("terms", JsonText, nullable=False),
)

# What a run is compared with when it ends: another run, or else the judge and cases of a saved report.
baselines = Table(
    "baselines",
    metadata,
    _run(),
    Column("name", Text, nullable=False),
    Column("base_pk", Integer, ForeignKey("runs.pk"), index=True),
    Column("judge", Text),
    Column("cases", JsonText),
)

# The further tries of a case that regressed. Their outcomes chose them, so they are kept apart from every rate.
confirmations = Table(
    "confirmations",
    metadata,
    _run(),
    Column("position", Integer, primary_key=True),
    Column("case_id", Text, nullable=False),
    Column("repeat", Integer, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("body", Text, nullable=False),
    UniqueConstraint("run_pk", "case_id", "repeat"),
)

# Answers that wait for their grade, each as the unscored result that its trial gets if the run ends first.
answers = Table(
    "answers",
    metadata,
    _run(),
    Column("position", Integer, primary_key=True),
    Column("size", Integer, nullable=False),
    Column("body", Text, nullable=False),
)
