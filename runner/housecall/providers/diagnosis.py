"""Decide what a server's complaint means: try again, ask differently, or give up and say why."""

from collections.abc import Mapping

from housecall.net.retry import TryAgain, retry_after
from housecall.protocol.models import Model
from housecall.providers.chat import Chat
from housecall.providers.complaints import Complaint
from housecall.providers.failures import Cause, ModelFailure, WrongDialect
from housecall.providers.routes import Route

# Too low, and a limit by the minute ends the run; too high, and a daily quota leaves it hanging.
LONGEST_RETRY_AFTER = 120

_NO_CREDIT = (
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|usage_limit_exceeded"
    r"|credit balance is too low|specified (workspace )?api usage limits|billing_hard_limit|quotaid\W+\w+perday"
)
_BAD_KEY = r"api_key_invalid|invalid_api_key|api key (not valid|expired)|pass a valid api key"
_FILTERED = r"content_filter|responsibleaipolicyviolation|flagged|content_policy_violation|invalid_prompt"
_TOO_LONG = (
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|too many tokens|input token count"
    r"|string_above_max_length|reduce the length"
)
_NO_MODEL = (
    r"model_not_found|invalid[ _]model|unknown[ _]model|not a valid model|model_decommissioned"
    r"|\bmodel\b.{0,200}(not exist|not found)"
)
_FORMAT = r"response[_ ]format|json[_ ](schema|object|mode|validate)|output_(config|format)|structured.output|grammar"
_TOKEN_KEYS = r"max_(completion_)?tokens"
_UNKNOWN_FIELD = r"(unsupported|unknown|unexpected)[ _](param|field|prop|key)|unrecognized|not permitted"
_SETTINGS = {"temperature": "temperature", "reasoning_effort": "effort", "max_tokens": _TOKEN_KEYS}


def diagnose(
    complaint: Complaint, headers: Mapping[str, str], route: Route, model: Model, chat: Chat, *, worked_before: bool
) -> ModelFailure | TryAgain | WrongDialect:
    provider, status = route.endpoint.provider, complaint.status
    said = f"({status}: {complaint.message})" if complaint.message else f"({status})"

    if status == 402 or complaint.mentions(_NO_CREDIT):
        advice = "Add credit, raise the limit or wait until it resets, then run again."
        return ModelFailure(Cause.QUOTA, f"{provider.title} has no quota or credit left for this key {said}. {advice}")
    if status in (400, 422, 500, 501) and (other := _other_dialect(complaint, route, model, chat)):
        return WrongDialect(other)

    should_retry = headers.get("x-should-retry", "").lower()
    if should_retry == "true" or status in (200, 408, 409, 429) or status >= 500:
        asked = retry_after(headers)
        wait = complaint.wait if asked is None else asked
        failure = _outage(route, status, said, wait)
        return failure if failure.fatal or should_retry == "false" else TryAgain(failure, wait)

    if complaint.mentions(_FILTERED):
        return ModelFailure(Cause.FILTERED, f"{provider.title}'s content filter refused the request {said}.")
    # A firewall answers 403 to single requests too, which says nothing about a key that has worked.
    if status == 401 or (status == 403 and not worked_before) or complaint.mentions(_BAD_KEY):
        what = "refused the key" if route.endpoint.key else "wants a key"
        advice = f"Export a valid {provider.key_variable} that may use {route.model_id}."
        return ModelFailure(Cause.KEY, f"{provider.title} {what} {said}. {advice}")
    if status == 413 or complaint.mentions(_TOO_LONG):
        advice = "Use a model with a larger context window."
        return ModelFailure(Cause.PROMPT_TOO_LONG, f"The prompt is too long for {model.name} {said}. {advice}")
    if status in (400, 422) and not worked_before and (setting := _refused_setting(complaint, model)):
        advice = "Change that setting of the model, or leave it out."
        return ModelFailure(Cause.SETTING, f"{model.name} refused the setting {setting} {said}. {advice}")
    if status in (404, 405) or status < 400 or complaint.mentions(_NO_MODEL):
        advice = f"Check the model's name, and {provider.url_variable} if you set it."
        what = f'does not serve the model "{route.model_id}" at this address'
        return ModelFailure(Cause.NO_SUCH_MODEL, f"{provider.title} {what} {said}. {advice}")
    return ModelFailure(Cause.REJECTED, f"{provider.title} rejected the request {said}.")


def _other_dialect(complaint: Complaint, route: Route, model: Model, chat: Chat) -> Route | None:
    if model.max_tokens and complaint.mentions(route.token_key) and complaint.mentions(_UNKNOWN_FIELD):
        return route.with_other_token_key()
    if chat.schema and complaint.mentions(rf"{_FORMAT}|\bschema\b") and not _refused_setting(complaint, model):
        return route.with_weaker_format()
    return None


def _refused_setting(complaint: Complaint, model: Model) -> str | None:
    given = (name for name in _SETTINGS if getattr(model, name) is not None)
    return next((name for name in given if complaint.mentions(_SETTINGS[name])), None)


def _outage(route: Route, status: int, said: str, wait: float | None) -> ModelFailure:
    provider = route.endpoint.provider
    if wait is not None and wait > LONGEST_RETRY_AFTER:
        span = f"{wait / 3600:,.0f} hours" if wait >= 7200 else f"{wait / 60:.0f} minutes"
        advice = "Run again then, or use another model."
        return ModelFailure(Cause.QUOTA, f"{provider.title} asks us to wait {span} {said}. {advice}")
    if status == 429:
        what, advice = "is limiting our rate", "Lower concurrency, or set the model's requests_per_minute or retries."
    elif status == 200:
        what, advice = "sent something other than a model's reply", f"Check {provider.url_variable} if you set it."
    else:
        what, advice = "failed", "Run again later, or raise the model's retries."
    return ModelFailure(Cause.OUTAGE, f"{provider.title} {what} {said}. {advice}")
