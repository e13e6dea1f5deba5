"""The entry point for one request's model calls, and the record of which versions replied."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, replace
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Literal

from driftgauge.core.report import Usage
from driftgauge.errors import Unmeasured
from driftgauge.models.budget import Budget, Ledger
from driftgauge.models.caller import ModelCaller, StopSignal
from driftgauge.models.catalog import Catalog
from driftgauge.models.cost_reservations import CallSize, compute_max_input_tokens
from driftgauge.models.embedding import embed_locally, embed_remotely
from driftgauge.models.model import ChatModel, Model
from driftgauge.models.prompt_truncation import PromptTruncationDetector
from driftgauge.models.secrets import mask_secrets, sanitize_failure
from driftgauge.providers.base import Embedder
from driftgauge.providers.errors import (
    CallError,
    FatalError,
    build_bad_reply_error,
    validate_usage,
)
from driftgauge.providers.thinking import remove_thinking
from driftgauge.providers.types import (
    Call,
    Conversation,
    Params,
    Reply,
    TruncatedReplyError,
    Vector,
    estimate_text_tokens,
)
from driftgauge.serialization.schema import MAX_NAME_LENGTH

type Role = Literal["subject", "judge"]

_versions: ContextVar[dict[Role, set[str]] | None] = ContextVar("reply_versions", default=None)


@contextmanager
def collect_reply_versions() -> Iterator[dict[Role, set[str]]]:
    """Collect the reply versions that this asyncio task and its child tasks record."""
    versions: dict[Role, set[str]] = {}
    token = _versions.set(versions)
    try:
        yield versions
    finally:
        _versions.reset(token)


def record_reply_version(role: Role, version: str | None) -> None:
    """Record that `version` replied in `role`. Has no effect outside `collect_reply_versions`."""
    if version and (versions := _versions.get()) is not None:
        versions.setdefault(role, set()).add(version)


MAX_VERSIONS = 20
MAX_CACHED_VECTORS = 2048
HEAD_START_SECONDS = 0.25
DRY_RUN = Unmeasured("dry_run")  # stops a session before its first call
_UNLIMITED = Budget()
_get_optional_fields = attrgetter(
    "seed", "json_schema", *(f"params.{field.name}" for field in fields(Params))
)


def estimate_input_tokens(call: Call) -> int:
    """Return an estimate of the tokens in the messages of `call`."""
    return sum(estimate_text_tokens(message.text) + 4 for message in call.messages)


class Session:
    """Makes one request's model calls within one budget, and records what its report needs.

    Attributes:
        ledger: The budget and the usage so far.
        versions: The versions that replied, by model name.
        left_out: The parameters that were rejected and omitted, by model name.
        notes: Messages for the report's `notes`, without duplicates.
        callers: The call policy state of each model that has been used.
    """

    def __init__(self, catalog: Catalog, budget: Budget = _UNLIMITED) -> None:
        self.catalog = catalog
        self.ledger = Ledger(budget)
        self.versions: dict[str, set[str]] = {}
        self.left_out: dict[str, set[str]] = {}
        self.notes: list[str] = []
        self.callers: dict[Model, ModelCaller] = {}
        self._stop_signal = StopSignal()
        self._models: dict[str, ChatModel] = {}
        self._truncation_detectors: dict[Model, PromptTruncationDetector] = defaultdict(
            PromptTruncationDetector
        )
        self._vector_cache: dict[tuple[str, str], Vector] = {}

    async def request_complete_reply(self, model_name: str, call: Call) -> Reply:
        """Return the reply like `request_reply`, but also raise Unmeasured if it is incomplete."""
        reply = await self.request_reply(model_name, call)
        if failure := get_incomplete_reply_error(reply, model_name):
            raise failure
        return reply

    async def request_reply(self, model_name: str, call: Call) -> Reply:
        """Send `call` to the chat model `model_name`, and return the reply without its thinking.

        The reply may be truncated, refused or filtered: see `Reply.finish`.

        Raises:
            Unmeasured: No reply was received after retries, or the session has stopped.
        """
        if model_name not in self._models:
            self._models[model_name] = self.catalog.get_model(model_name)
        model = self._models[model_name]
        caller = await self._get_or_open_caller(model)
        if call.grounding and not model.abilities.web_search:
            caller.last_failure = caller.fatal_error = FatalError(
                "no_grounding", f"{model.name} has no web search."
            )
        caller.raise_if_stopped()
        if reason := model.get_unsupported_input_reason(call):
            raise Unmeasured("unsupported_input", reason)
        call = _apply_model_defaults(call, model)
        input_tokens = estimate_input_tokens(call)
        reply = await self._send_call_with_retries(model, call, input_tokens)
        if model.abilities.truncates_prompts:
            send_again = partial(
                self._send_call_with_retries, model, estimated_input_tokens=input_tokens
            )
            await self._truncation_detectors[model].raise_if_truncated(
                call, input_tokens, reply, send_again
            )
        self._record_reply_metadata(model, call, reply)
        if not model.abilities.application:
            remove_thinking(reply)
        return reply

    async def _send_call_with_retries(
        self, model: ChatModel, call: Call, estimated_input_tokens: int
    ) -> Reply:
        max_input_tokens = (
            estimated_input_tokens
            if self.ledger.budget.max_cost_usd is None
            else compute_max_input_tokens(call)
        )
        size = CallSize(
            estimated_input_tokens,
            max_input_tokens,
            call.expected_tokens,
            call.params.max_tokens,
            call.grounding,
        )
        attempts = _iterate_attempt_calls(call, model)
        first_call_event = (
            None if model.abilities.local else await _claim_or_wait_for_first_call(model, call)
        )
        is_later_turn = bool(call.conversation and call.conversation.turn)
        try:
            return await self.callers[model].call_with_retries(
                lambda max_tokens: _request_validated_reply(
                    model, _copy_with_max_tokens(next(attempts), max_tokens)
                ),
                size,
                at_most_once=model.abilities.sessions and is_later_turn,
            )
        finally:
            if first_call_event:
                first_call_event.set()

    async def embed_texts(
        self, embedder_name: str, texts: Sequence[str]
    ) -> list[Vector | Unmeasured]:
        """Return a unit vector for each of `texts`, or the Unmeasured that explains its absence."""
        embedder = self.catalog.get_embedder(embedder_name)
        try:
            caller = await self._get_or_open_caller(embedder)
        except Unmeasured as failure:
            return [failure] * len(texts)
        cache = self._vector_cache
        result_by_text: dict[str, Vector | Unmeasured] = {
            text: cache[embedder_name, text] for text in texts if (embedder_name, text) in cache
        }
        uncached_texts = [text for text in dict.fromkeys(texts) if text not in result_by_text]
        provider = embedder.provider
        embed = (
            partial(embed_locally, provider, embedder, self)
            if isinstance(provider, Embedder)
            else partial(embed_remotely, provider, caller)
        )
        results = await embed(uncached_texts) if uncached_texts else []
        for text, result in zip(uncached_texts, results, strict=True):
            result_by_text[text] = result
            if not isinstance(result, Unmeasured):
                cache[embedder_name, text] = result
                if len(cache) > MAX_CACHED_VECTORS:
                    del cache[next(iter(cache))]
        return [result_by_text[text] for text in texts]

    def stop(self, cause: Unmeasured) -> None:
        """Fail all new calls with `cause`. Calls in flight are billed anyway, so they finish."""
        self._stop_signal.set(cause)

    @property
    def stop_cause(self) -> Unmeasured | None:
        return self._stop_signal.cause

    @property
    def is_dry_run(self) -> bool:
        return self.stop_cause is DRY_RUN

    @property
    def failures(self) -> dict[str, Unmeasured]:
        """The last provider failure by model name, without per-item ones such as `filtered`."""
        callers = list(self.callers.values())
        return {
            caller.model.name: cause
            for caller in callers
            if (cause := caller.fatal_error or caller.last_failure)
        }

    @property
    def fatal_errors(self) -> dict[str, Unmeasured]:
        """The error that disabled each model, by model name."""
        return {
            caller.model.name: caller.fatal_error
            for caller in list(self.callers.values())
            if caller.fatal_error
        }

    @property
    def is_priced(self) -> bool:
        """Whether the cost is known for every model that has replied."""
        return all(
            caller.model.is_priced for caller in list(self.callers.values()) if caller.reply_count
        )

    def get_usage(self) -> Usage:
        """Return this session's calls, tokens and cost so far."""
        return self.ledger.spent.to_usage(self.is_priced)

    async def _get_or_open_caller(self, model: Model) -> ModelCaller:
        """Return the ModelCaller for `model`, opening its provider if necessary."""
        if model not in self.callers:
            self.callers[model] = ModelCaller(
                model, self.ledger, self._stop_signal, self.catalog.meter, self.add_note
            )
        caller = self.callers[model]
        if not model.is_open:
            try:
                await model.ensure_open(caller.raise_if_stopped)
            except CallError as failure:
                sanitize_failure(failure, model.name, model.possible_secrets)
                caller.fatal_error = failure
                raise
        return caller

    def _record_reply_metadata(self, model: Model, call: Call, reply: Reply) -> None:
        name = model.name
        if reply.version and len(versions := self.versions.setdefault(name, set())) < MAX_VERSIONS:
            versions.add(mask_secrets(reply.version, model.secret_keys)[:MAX_NAME_LENGTH])
        for param in reply.left_out:
            # Ignore a `max_tokens` that only the budget added.
            if param != "max_tokens" or call.params.max_tokens:
                self.left_out.setdefault(name, set()).add(param)
        for note in reply.notes:
            self.add_note(f"{name} {note}")
        if call.grounding and not reply.searched:
            self.add_note(f"{name} was offered web search, and gave some answers without it")

    def add_note(self, note: str) -> None:
        """Add `note` to the report's notes, unless it is already there."""
        if note not in self.notes:
            self.notes.append(note)


async def _request_validated_reply(model: ChatModel, call: Call) -> Reply:
    """Make one attempt, and validate its result, because plugins are not type-checked."""
    reply = await model.provider.complete(call)
    if not (isinstance(reply, Reply) and isinstance(reply.text, str)):
        raise build_bad_reply_error("a Reply with a `text` of type str")
    validate_usage(reply.input_tokens, reply.output_tokens, reply.cost_usd)
    return reply


def _copy_with_max_tokens(call: Call, max_tokens: int | None) -> Call:
    if max_tokens == call.params.max_tokens:
        return call
    return replace(call, params=replace(call.params, max_tokens=max_tokens))


def _iterate_attempt_calls(call: Call, model: ChatModel) -> Iterator[Call]:
    """Yield the call for each attempt. Each retry of a first turn gets a new session id."""
    if not model.abilities.sessions or (call.conversation and call.conversation.turn):
        yield from repeat(call)
    if call.conversation:
        yield call
    while True:
        yield replace(call, conversation=Conversation())


def _apply_model_defaults(call: Call, model: ChatModel) -> Call:
    """Return `call` with the model's default params, limited to its `max_output_tokens`."""
    if defaults := model.settings.params:
        call = replace(call, params=call.params.merge_with_defaults(defaults))
    if model.max_output_tokens and (call.params.max_tokens or 0) > model.max_output_tokens:
        call = replace(call, params=replace(call.params, max_tokens=model.max_output_tokens))
    return call


async def _claim_or_wait_for_first_call(model: ChatModel, call: Call) -> asyncio.Event | None:
    """Wait up to HEAD_START_SECONDS for the model's first call with the same optional fields.

    If the model rejects a parameter, only that first call then has to be repeated.

    Returns:
        For the first call, an event that it must set when it ends. For the others, None.
    """
    shape = (*[value is None for value in _get_optional_fields(call)], call.logprobs)
    if event := model.first_call_events.get(shape):
        await event.wait()
        return None
    event = model.first_call_events[shape] = asyncio.Event()
    asyncio.get_running_loop().call_later(HEAD_START_SECONDS, event.set)
    return event


def get_incomplete_reply_error(reply: Reply, model_name: str) -> Unmeasured | None:
    """Return the error for a truncated, refused or filtered `reply`, or None if complete."""
    if reply.finish == "stop":
        return None
    if reply.finish == "truncated":
        return TruncatedReplyError(reply.text)
    if reply.finish == "refused":
        return Unmeasured("refused", f"{model_name} refused to answer.")
    return Unmeasured("filtered", f"The provider of {model_name} blocked the prompt or the reply.")
