"""Calls to the model under test, and their latency, token and cost metrics."""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from driftgauge.core.case import Response
from driftgauge.core.item import NO_USAGE, Item
from driftgauge.core.message import Message
from driftgauge.core.score import (
    COST,
    ERROR_RATE,
    FIRST_TOKEN,
    OUTPUT_TOKENS,
    SECONDS,
    SECONDS_P95,
    Formula,
    Metric,
)
from driftgauge.errors import Unmeasured
from driftgauge.hashing import derive_seed
from driftgauge.models.model import ChatModel
from driftgauge.models.session import Session, get_incomplete_reply_error, record_reply_version
from driftgauge.providers.errors import CallError, SessionLostError
from driftgauge.providers.types import Call, Params, Reply

_call_failures: ContextVar[list[bool] | None] = ContextVar("call_failures", default=None)


@contextmanager
def track_failed_attempts(items: Sequence[Item]) -> Iterator[None]:
    """Set `had_failed_attempt` on `items` from the block's calls to an application, if any."""
    failures: list[bool] = []
    token = _call_failures.set(failures)
    try:
        yield
    finally:
        _call_failures.reset(token)
        for item in items if failures else ():
            item.had_failed_attempt = any(failures)


class SubjectModel:
    """The model under test. Its default temperature is 0, and its errors are subject failures."""

    def __init__(
        self, session: Session, name: str, system: str | None, params: Params, seed: int
    ) -> None:
        self.session = session
        self.name = name
        self.system = system
        self.params = params
        self._effective_params = params.merge_with_defaults(Params(temperature=0))
        self._seed = seed

    def build_call(
        self,
        prompt: str | Sequence[Message],
        seed_label: str,
        system: str | None = None,
        **options: Any,
    ) -> Call:
        """Return a call for `prompt`, with the request's parameters.

        Args:
            prompt: The user's text, or a list of messages.
            seed_label: Determines the call's seed, with the request's seed. Usually the item id.
            system: A system prompt that overrides the request's.
            **options: Other fields of `Call`.
        """
        messages = [Message("user", prompt)] if isinstance(prompt, str) else [*prompt]
        if system := system or self.system:
            messages.insert(0, Message("system", system))
        return Call(
            messages, self._effective_params, derive_seed(self._seed, seed_label), **options
        )

    async def send_call(self, call: Call) -> Reply:
        """Return the reply to `call`, even an incomplete one. Raise `Unmeasured` if there is
        none.
        """
        try:
            reply = await self.session.request_reply(self.name, call)
        except Unmeasured as error:
            error.by = "subject"
            if isinstance(error, CallError | SessionLostError):
                self._record_call(had_failed_attempt=True)
            raise
        self._record_call(reply.had_failed_attempt)
        record_reply_version("subject", reply.version)
        return reply

    def _record_call(self, had_failed_attempt: bool) -> None:
        failures = _call_failures.get()
        if failures is not None and self._is_application:
            failures.append(had_failed_attempt)

    @cached_property
    def _is_application(self) -> bool:
        return self.session.catalog.get_model(self.name).abilities.application

    def require_finished(self, reply: Reply) -> None:
        """Raise `Unmeasured` if `reply` was truncated, refused or filtered."""
        if error := get_incomplete_reply_error(reply, self.name):
            error.by = "subject"
            raise error


_DESCRIPTIONS = {
    SECONDS: "How long the model took to answer an item, without waits in the service's queue.",
    FIRST_TOKEN: "How long the model took to begin its answer.",
    OUTPUT_TOKENS: "The tokens that the model wrote for an item, thinking included.",
    COST: "What the model's answer to an item cost, in US dollars. Judges are not counted.",
}


class UsageMetrics:
    """The usage metrics that `model` supports, except for the scorers' `reserved_names`.

    They are never pending: an item gets them with its response, and they are unscored if it gets no
    response.
    """

    def __init__(self, model: ChatModel | None, reserved_names: Container[str] = ()) -> None:
        self.metrics: dict[str, Metric] = {}
        self.derived_metrics: dict[str, Metric] = {}  # computed from the items' `metrics`
        if model is None:
            return
        is_available = {FIRST_TOKEN: model.abilities.streams, COST: model.is_priced}
        self.metrics = {
            name: Metric("lower", None, about=description)
            for name, description in _DESCRIPTIONS.items()
            if is_available.get(name, True) and name not in reserved_names
        }
        if model.abilities.application and ERROR_RATE not in reserved_names:
            description = "The share of items on which a call failed, even if a retry succeeded."
            self.metrics[ERROR_RATE] = Metric("lower", about=description)
        if SECONDS in self.metrics and SECONDS_P95 not in reserved_names:
            description = "The time within which the model answered 95% of the items."
            formula = Formula(kind="p95", of=SECONDS)
            self.derived_metrics = {
                SECONDS_P95: Metric("lower", None, about=description, formula=formula)
            }

    def set_usage_scores(self, item: Item, response: Response, items_per_prompt: int = 1) -> None:
        """Set the usage scores of `item`. The `item_count` items of one prompt share its cost."""
        if response.seconds is None:  # the response was supplied, or comes from a prior report
            return
        tokens, cost = response.output_tokens, response.cost_usd
        values = {
            SECONDS: round(response.seconds, 6),
            FIRST_TOKEN: round(response.first_token_seconds or response.seconds, 6),
            OUTPUT_TOKENS: None if tokens is None else tokens / items_per_prompt,
            COST: None if cost is None else cost / items_per_prompt,
        }
        for name, value in values.items():
            if name not in self.metrics:
                continue
            if value is None:
                detail = f"The reply did not state its {name}."
                item.mark_unscored(Unmeasured(NO_USAGE, detail, by="subject"), [name])
            else:
                item.set_score(name, value)

    def derive_error_rates(self, items: Iterable[Item]) -> None:
        """Set `error_rate` on those of `items` for which the application was called."""
        for item in items if ERROR_RATE in self.metrics else ():
            if item.had_failed_attempt or not item.scores.keys().isdisjoint(self.metrics):
                item.set_score(ERROR_RATE, int(item.had_failed_attempt))

    def mark_unanswered_usage_unscored(self, items: Iterable[Item]) -> None:
        """Mark usage as unscored in items with no output, so that timeouts cannot lower the
        mean.
        """
        for item in items:
            if item.unscored and item.display_output is None:
                reason = next(iter(item.unscored.values()))
                for name in self.metrics:
                    if not item.has_metric(name):
                        item.unscored[name], item.failed_by[name] = reason, "subject"


def build_response_with_total_usage(replies: Sequence[Reply]) -> Response:
    """Return the last of `replies` as a response, with the total usage of all of them."""
    last_reply = replies[-1]
    input_tokens = [reply.input_tokens for reply in replies if reply.input_tokens is not None]
    output_tokens = [reply.output_tokens or reply.estimate_output_tokens() for reply in replies]
    costs = [reply.cost_usd for reply in replies if reply.cost_usd is not None]
    return Response(
        last_reply.text,
        finish=last_reply.finish,
        seconds=sum(reply.seconds or 0 for reply in replies),
        first_token_seconds=replies[0].first_token_seconds,
        input_tokens=sum(input_tokens) if len(input_tokens) == len(replies) else None,
        output_tokens=None if any(reply.usage_missing for reply in replies) else sum(output_tokens),
        cost_usd=sum(costs) if len(costs) == len(replies) else None,
        version=last_reply.version,
    )
