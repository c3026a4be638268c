"""The one way to call a model: every call is retried, limited and priced here."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

import aiohttp
from yarl import URL

from housecall.errors import UsageError
from housecall.net.client import BodyTooLarge, Http, explain, needs_the_user, never_connected, read_body
from housecall.net.retry import Retries, TryAgain
from housecall.protocol.limits import MAX_ANSWER_BYTES, describe_size
from housecall.protocol.models import Model
from housecall.protocol.text import dump_json, parse_json
from housecall.providers import anthropic, openai
from housecall.providers.bounds import BUDGET_MAX_TOKENS, did_no_work, input_bound, output_bound
from housecall.providers.budget import Budget, Reservation
from housecall.providers.catalog import split_name
from housecall.providers.chat import Chat, HttpResponse, Reply
from housecall.providers.complaints import read_complaint
from housecall.providers.diagnosis import LONGEST_RETRY_AFTER, diagnose
from housecall.providers.endpoints import find_endpoint
from housecall.providers.failures import Cause, ModelFailure, WrongDialect
from housecall.providers.litellm import access
from housecall.providers.pace import Pace
from housecall.providers.prices import Prices, no_price
from housecall.providers.rates import Tariff
from housecall.providers.routes import Route

DEFAULT_RETRIES = 4
# Too low cuts off a reasoning model, whose tokens are paid for all the same; too high lets a hung server hold a trial.
DEFAULT_TIMEOUT = 120
# JSON may spend six bytes on one of the answer's.
MAX_BODY_BYTES = 8 * MAX_ANSWER_BYTES


class ModelClient:
    """Make one for each run: it remembers a fatal failure for as long as it lives. Reads only the given `env`."""

    def __init__(self, http: Http, env: Mapping[str, str]) -> None:
        self.budget: Budget | None = None  # of the run that is being executed
        self._prices = Prices()
        self._http = http
        self._own_env = self._env = env
        self._routes: dict[str, Route] = {}
        self._paces: defaultdict[str, Pace] = defaultdict(Pace)
        self._reached: set[str] = set()  # providers
        self._answered: set[Model] = set()
        self._given_up: dict[Model, ModelFailure] = {}

    def require(self, models: Iterable[Model]) -> None:
        """Raise UsageError, with a line for each problem, unless all these models can be called.

        Their rates hold from now on, also for a model of the same provider that is called before them.
        Call it in a thread: importing litellm, where a model needs it, takes seconds.
        """
        problems = []
        for model in models:
            try:
                self._pace(model)
            except UsageError as error:
                problems.append(str(error))
        if problems:
            raise UsageError("\n".join(dict.fromkeys(problems)))

    async def look_up_prices(self, models: Iterable[Model]) -> None:
        """Ahead of the first call, which would otherwise wait for the list to load."""
        for model in models:
            await self._prices.of(model)

    def supply(self, keys: Mapping[str, str]) -> None:
        """Use these where the environment has none, in place of any supplied before. No call may be in flight."""
        env = {**self._own_env, **{name: key for name, key in keys.items() if not self._own_env.get(name, "").strip()}}
        if env != self._env:
            self._env = env
            self._routes.clear()

    def has_answered(self, model: Model) -> bool:
        return model in self._answered

    async def complete(self, model: Model, chat: Chat, *, timeout: float = DEFAULT_TIMEOUT) -> Reply:
        """One reply, or ModelFailure. The model's own timeout wins over `timeout`; either bounds each request."""
        if model.name not in self._routes and access.serves(split_name(model.name)[0], self._env):
            await asyncio.to_thread(self._route, model)
        given = model
        if self.budget and not model.max_tokens and output_bound(model) == BUDGET_MAX_TOKENS:
            model = model.model_copy(update={"max_tokens": BUDGET_MAX_TOKENS})
        retries = _retries(DEFAULT_RETRIES if model.retries is None else model.retries)
        try:
            reply = await retries.run(lambda: self._attempt(model, chat, model.timeout or timeout))
        except ModelFailure as failure:
            if failure.fatal:
                self._given_up.setdefault(model, failure)
            raise
        self._answered.add(model)
        if model is not given:
            self._answered.add(given)
            reply.cut_by_budget = reply.ending == "truncated"
        return reply

    def _route(self, model: Model) -> Route:
        if model.name not in self._routes:
            provider, model_id = split_name(model.name)
            if access.serves(provider, self._env):
                endpoint = access.find_endpoint(provider, model_id, self._env)
            else:
                endpoint = find_endpoint(provider, self._env)
            if endpoint.base_url and (obstacle := self._http.obstacle(endpoint.base_url)):
                raise UsageError(f"Cannot reach {provider.title}: {obstacle}.")
            self._routes.setdefault(model.name, Route(endpoint, model_id))
        return self._routes[model.name]

    def _pace(self, model: Model) -> Pace:
        pace = self._paces[self._route(model).endpoint.provider.name]
        if model.requests_per_minute:
            pace.limit(model.requests_per_minute)
        return pace

    def _stop_if_given_up(self, model: Model) -> None:
        if self._given_up and (failure := self._given_up.get(model)):
            raise ModelFailure(failure.cause, str(failure))

    async def _attempt(self, model: Model, chat: Chat, timeout: float) -> Reply:
        tariff = await self._prices.of(model)
        while True:
            with await self._reserve(model, chat, tariff) as reservation:
                await self._pace(model).wait(lambda: self._stop_if_given_up(model))
                route = self._route(model)
                try:
                    reply = await self._request(route, model, chat, timeout, reservation)
                except WrongDialect as refusal:
                    # Calls in flight are refused alike, and a late one must not undo what the others have learned.
                    if self._routes[model.name] is route:
                        self._routes[model.name] = refusal.route
                    continue
                if tariff:
                    reply.usage.cost_usd = tariff.cost(reply.usage)
                    reservation.cost(reply.usage.cost_usd)
                return reply

    async def _reserve(self, model: Model, chat: Chat, tariff: Tariff | None) -> Reservation:
        if not self.budget:
            return Reservation()
        if not tariff:
            raise self.budget.stop(no_price(model))
        return await self.budget.reserve(model.name, tariff.worst_case(input_bound(chat), output_bound(model)))

    async def _request(self, route: Route, model: Model, chat: Chat, timeout: float, reservation: Reservation) -> Reply:
        reservation.sending()
        started = time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                response = await self._send(route, model, chat, timeout)
        except BodyTooLarge:
            message = f"{model.name} sent more than {describe_size(MAX_BODY_BYTES)}. Set the model's max_tokens."
            raise ModelFailure(Cause.REPLY_TOO_LARGE, message) from None
        except (aiohttp.ClientError, OSError) as error:
            if never_connected(error):
                reservation.cost(0)
            raise self._no_response(error, route, model, timeout) from None
        seconds = time.perf_counter() - started

        read_reply = anthropic.read_reply if route.endpoint.provider.api == "anthropic" else openai.read_reply
        reply = read_reply(_json_or_none(response.content)) if response.status == 200 else None
        if reply is None:
            if did_no_work(response.status):
                reservation.cost(0)
            complaint = read_complaint(response.status, response.content, route.endpoint.key)
            raise diagnose(complaint, response.headers, route, model, chat, worked_before=self.has_answered(model))
        reply.seconds = seconds
        return reply

    async def _send(self, route: Route, model: Model, chat: Chat, timeout: float) -> HttpResponse:
        provider = route.endpoint.provider

        async def exchange(method: str, url: URL, headers: Mapping[str, str], body: bytes) -> HttpResponse:
            async with self._http.request(method, url, headers=headers, data=body) as response:
                self._reached.add(provider.name)
                return HttpResponse(response.status, response.headers, await read_body(response, MAX_BODY_BYTES))

        if provider.api == "litellm":
            from housecall.providers.litellm import calls

            return await calls.complete(route, openai.build_body(route, model, chat), timeout, exchange)
        url, headers, body = (anthropic if provider.api == "anthropic" else openai).build_request(route, model, chat)
        return await exchange("POST", url, headers | {"Content-Type": "application/json"}, dump_json(body))

    def _no_response(self, error: Exception, route: Route, model: Model, timeout: float) -> Exception:
        provider = route.endpoint.provider
        if isinstance(error, TimeoutError) and not never_connected(error):
            # Not retried: the provider may well have done the work, and charged for it.
            advice = "If it needs longer, raise its timeout. If it never stops writing, set its max_tokens."
            message = f"Timeout: {model.name} gave no reply within {timeout:g} s. {advice}"
            return ModelFailure(Cause.TIMEOUT, message)
        if never_connected(error) and provider.name not in self._reached:
            host = route.endpoint.base_url.host_port_subcomponent
            message = f"Cannot reach {provider.title}{f' at {host}' if host else ''}: {explain(error)}."
            if needs_the_user(error):
                return ModelFailure(Cause.UNREACHABLE, message)
            advice = f"Check that it is up, and {provider.url_variable} if you set it."
            return TryAgain(ModelFailure(Cause.UNREACHABLE, f"{message} {advice}"))
        advice = "Run again later, or raise the model's retries."
        return TryAgain(ModelFailure(Cause.OUTAGE, f"The call to {provider.title} failed: {explain(error)}. {advice}"))


@cache
def _retries(count: int) -> Retries:
    return Retries(count, longest_retry_after=LONGEST_RETRY_AFTER)


def _json_or_none(content: bytes) -> object:
    try:
        return parse_json(content)
    except ValueError:
        return None
