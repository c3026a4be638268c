"""The settings with which a team's behaviors are run."""

from sqlalchemy import Connection, delete, insert, select

from housecall.protocol.wire.library import EvalSettings
from housecall.protocol.wire.providers import UnknownProvider, split_model
from housecall_server.audit.log import record
from housecall_server.auth.keys import Caller
from housecall_server.db.behavior_tables import eval_settings
from housecall_server.db.teams import lock_team
from housecall_server.errors import Invalid


def read_settings(db: Connection, caller: Caller) -> EvalSettings:
    chosen = db.scalar(select(eval_settings.c.chosen).where(eval_settings.c.team_id == caller.team_id))
    return EvalSettings.model_validate(chosen or {})


def change_settings(db: Connection, caller: Caller, change: EvalSettings) -> EvalSettings:
    """Only the keys that `change` spells out."""
    lock_team(db, caller.team_id)
    settings = read_settings(db, caller).overridden_by(change)
    require_cases(settings)
    require_usable_models(settings)
    if change.model_fields_set:
        db.execute(delete(eval_settings).where(eval_settings.c.team_id == caller.team_id))
        db.execute(insert(eval_settings).values(team_id=caller.team_id, chosen=settings.as_written()))
        record(db, caller, "settings.change", "eval-settings", ", ".join(change.as_written()))
    return settings


def require_cases(settings: EvalSettings) -> None:
    if not settings.prompts + settings.scenarios:
        raise Invalid('"prompts" and "scenarios" would both be 0, so there would be no case. Raise one of them.')


def require_usable_models(settings: EvalSettings) -> None:
    for model in settings.models():
        try:
            split_model(model.name)
        except UnknownProvider as error:
            raise Invalid(str(error)) from None
        if "://" in model.name:
            raise Invalid("A model's name cannot be an address. Set the provider's base URL on the device instead.")
