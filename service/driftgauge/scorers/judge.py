"""The engine of all judge scorers: it builds the prompt, parses the reply and retries once."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from functools import cache
from typing import override

from driftgauge.core.case import Case, Response
from driftgauge.core.message import Message, format_transcript
from driftgauge.errors import Unmeasured
from driftgauge.hashing import compute_hash, derive_seed
from driftgauge.models.session import record_reply_version
from driftgauge.providers.types import NO_PARAMS, Call, Params, Reply, TruncatedReplyError
from driftgauge.scorers.base import Scorer, ScorerOptions, ScoringContext, run_in_thread_if_large
from driftgauge.scorers.prompts import SYSTEM_PROMPT, Prompt, build_verdicts_schema
from driftgauge.serialization.schema import Json
from driftgauge.text.parsers.judge_replies import is_truncated_json
from driftgauge.text.parsers.verdicts import Verdict, parse_claim_verdicts
from driftgauge.text.template import render_template

MAX_REPLY_CHARACTERS = 100_000
MAX_CRITERIA_CHARACTERS = 20_000
MAX_SAMPLES = 100
EXCERPT_CHARACTERS = 500
UNREADABLE_VERDICT = "unreadable_verdict"

_FIELD_MENTION_PATTERNS = {
    "reference": re.compile(
        r"\b(?:the|its|given|provided|written|with|against|to|from|in|as|matches) "
        r"[`'\"{]*reference\b(?! (?:to|list|section|number|code|id|manual|book|implementation)s?\b)"
        r"|\b(?:reference|expected|gold|golden|ideal)[ _](?:answer|output|response|solution|text"
        r"|summary|translation|result)(?!s? format)|\banswer key\b"
        r"|\b(?:match(?:es)?|against|(?:agrees?|compared?|consistent) with|(?:close|equal"
        r"|equivalent|similar)(?: \w+){0,2} to) the "
        r"(?:(?:correct|right|target|model) answer|expected value)"
        r"|\bground[ _-]truth|\bgold standard"
        r"|\bder referenz\b|\breferenzantwort|\bmusterlösung|\b(?:la|de) référence\b"
        r"|\b(?:la|de|da|à) refer[eê]ncia\b|\bdi riferimento|\bэталон"
        r"|参考答案|与参考|标准答案|模範解答",
        re.IGNORECASE,
    ),
    "contexts": re.compile(
        r"\b(?:the|its|given|provided|supplied|retriev\w+)[ _][`'\"{]*contexts?\b"
        r"(?! (?:of|in which|window))|\b(?:in|by|from|on) contexts\b"
        r"|\bretrieved (?:passage|document|chunk|source|text)"
        r"|\b(?:dem|den|vom) kontext\b|\bpar le contexte\b|\b(?:por el|pelo) contexto\b|检索到的",
        re.IGNORECASE,
    ),
}


def find_case_fields_in_criteria(criteria_texts: Iterable[str | None]) -> list[str]:
    """Return the case fields (`reference`, `contexts`) that the criteria in `texts` mention."""
    criteria = "\n".join(filter(None, criteria_texts))
    return [
        field_name
        for field_name, pattern in _FIELD_MENTION_PATTERNS.items()
        if pattern.search(criteria)
    ]


def format_missing_field_error(field_name: str) -> str:
    """Return the error message for a case that lacks a field which the criteria mention."""
    return (
        f"The criteria mention `{field_name}`, which is missing. Add it to the case, or "
        "reword the criteria."
    )


class UnreadableReplyError(Unmeasured):
    """The judge's reply has no parsable verdict. `replies` holds an excerpt of each attempt."""

    def __init__(self, reason: str, detail: str, *replies: str) -> None:
        super().__init__(reason, detail)
        self.replies = [reply[:EXCERPT_CHARACTERS] for reply in replies]


@dataclass(slots=True)
class JudgeQuestion:
    """A judge prompt. `texts` are wrapped in tags as data, and `values` fill its placeholders."""

    prompt: Prompt
    texts: Mapping[str, str]
    values: Mapping[str, str] = field(default_factory=dict)
    schema: Json | None = None
    temperature: float = 0
    logprobs: bool = False
    call_count: int = 0  # each call gets a distinct seed
    unreadable_replies: list[str] = field(default_factory=list)  # those that caused a retry

    def build_call(self, context: ScoringContext, *, plain_text: bool = False) -> Call:
        """Return the next model call, which asks for JSON unless `plain_text` is set."""
        task = render_template(self.prompt.task, {"texts": wrap_in_tags(self.texts), **self.values})
        reply_format = render_template(
            self.prompt.text_format if plain_text else self.prompt.json_format, self.values
        )
        content = f"{task}\n\n{reply_format}"
        return Call(
            [Message("system", SYSTEM_PROMPT), Message("user", content)],
            _apply_default_temperature(context.judge_params, self.temperature),
            derive_seed(context.seed, content, self.call_count),
            json_schema=self.schema or self.prompt.schema,
            logprobs=self.logprobs,
            expected_tokens=self.prompt.expected_tokens,
        )

    async def request_answer[T](
        self, context: ScoringContext, parse_reply: Callable[[Reply], T | None]
    ) -> T:
        """Call the judge and return `parse_reply(reply)`. If that is None, retry once.

        Raises:
            UnreadableReplyError: Both replies were truncated or unparsable.
            Unmeasured: The call failed.
        """
        for plain_text in (False, True):
            try:
                return await self._request_once(context, parse_reply, plain_text=plain_text)
            except UnreadableReplyError as error:
                self.unreadable_replies += error.replies
                failure = error
        raise UnreadableReplyError(failure.reason, failure.detail, *self.unreadable_replies)

    async def request_verdicts(self, context: ScoringContext, verdict_count: int) -> list[Verdict]:
        """Return the judge's yes-or-no verdicts on `count` questions, by `request_answer`."""
        judged_text = "\n".join(self.texts.values())
        return await self.request_answer(
            context, lambda reply: parse_claim_verdicts(reply.text, verdict_count, judged_text)
        )

    async def sample_answers[T](
        self, context: ScoringContext, parse_reply: Callable[[Reply], T | None], total_calls: int
    ) -> list[T]:
        """Call the judge until `call_count` is `total_calls`, and return the parsable answers."""

        async def request_sample() -> T | None:
            with suppress(UnreadableReplyError):
                return await self._request_once(context, parse_reply)
            return None

        results = await gather_then_raise_first_error(
            request_sample() for _ in range(total_calls - self.call_count)
        )
        return [result for result in results if result is not None]

    async def _request_once[T](
        self,
        context: ScoringContext,
        parse_reply: Callable[[Reply], T | None],
        *,
        plain_text: bool = False,
    ) -> T:
        call = self.build_call(context, plain_text=plain_text)
        self.call_count += 1
        try:
            reply = await context.session.request_complete_reply(context.judge, call)
        except TruncatedReplyError as error:
            raise _build_truncation_error(error.text) from None
        record_reply_version("judge", reply.version)
        if len(reply.text) <= MAX_REPLY_CHARACTERS and not self._echoes_tagged_text(reply.text):
            if is_truncated_json(reply.text):
                raise _build_truncation_error(reply.text)
            if (
                result := await run_in_thread_if_large(len(reply.text), parse_reply, reply)
            ) is not None:
                return result
        detail = "The judge's reply held no clear verdict. See the evidence, or try another judge."
        raise UnreadableReplyError(UNREADABLE_VERDICT, detail, reply.text)

    def _echoes_tagged_text(self, reply: str) -> bool:
        """Return whether `reply` copies a tagged text, which could be misparsed as a list."""
        return "</" in reply and any(f">\n{text}\n</" in reply for text in self.texts.values())


class JudgeScorer[OptionsT: ScorerOptions](Scorer[OptionsT]):
    """The base class of scorers that call the judge."""

    uses_judge = True

    def plan_questions(self, case: Case, response: Response) -> Iterable[JudgeQuestion]:
        """Return the questions that scoring this case is expected to ask, for cost estimates."""
        raise NotImplementedError

    @override
    def plan_judge_calls(self, case: Case, response: Response) -> Iterable[Call]:
        return (
            question.build_call(self.context) for question in self.plan_questions(case, response)
        )

    @override
    def count_judge_calls(self, case: Case, response: Response) -> int:
        return sum(1 for _ in self.plan_questions(case, response))


def _apply_default_temperature(judge_params: Params, temperature: float) -> Params:
    defaults = _get_temperature_params(temperature)
    return defaults if judge_params is NO_PARAMS else judge_params.merge_with_defaults(defaults)


@cache
def _get_temperature_params(temperature: float) -> Params:
    return Params(temperature=temperature)


def _build_truncation_error(reply: str) -> UnreadableReplyError:
    detail = "The judge's reply was truncated. Raise judge_params.max_tokens."
    return UnreadableReplyError("truncated", detail, reply)


def wrap_in_tags(texts: Mapping[str, str]) -> str:
    """Wrap each of `texts` in a tag that it cannot close, since that would require its own hash."""
    suffix = "-" + compute_hash(texts)[:8] if any("<" in text for text in texts.values()) else ""
    return "\n\n".join(f"<{tag}{suffix}>\n{text}\n</{tag}{suffix}>" for tag, text in texts.items())


def build_numbered_question(
    prompt: Prompt, texts: Mapping[str, str], tag: str, parts: Sequence[str]
) -> JudgeQuestion:
    """Return a question for one verdict on each of `parts`, listed under `tag` after `texts`."""
    # Collapse whitespace, so that a multi-line part is not read as several.
    lines = "\n".join([f"{i}. {' '.join(part.split())}" for i, part in enumerate(parts, 1)])
    count = len(parts)
    return JudgeQuestion(
        prompt, {**texts, tag: lines}, {"count": str(count)}, build_verdicts_schema(count)
    )


def format_preceding_messages(case: Case, response: Response) -> dict[str, str]:
    """Return `{"input": transcript}` of the turns, tool calls and results before the last reply."""
    steps = response.messages[:-1]
    text = format_transcript([*case.messages, *steps]) if steps else case.transcript
    return {"input": text} if text else {}


def collect_case_texts(
    case: Case, contexts: Sequence[str] | None, criteria_fields: Sequence[str] = ()
) -> dict[str, str]:
    """Return the case's conversation, contexts and reference by tag, omitting empty ones.

    An empty context is kept if `criteria_fields` has `contexts`, so that the judge sees that
    nothing was retrieved.
    """
    texts = {
        "input": case.transcript,
        "context": "\n\n".join(contexts or ()),
        "reference": "\n\nOr:\n\n".join(case.references),
    }
    required_tag = "context" if "contexts" in criteria_fields else None
    return {name: text for name, text in texts.items() if text or name == required_tag}


def build_unreadable_reply_evidence(*questions: JudgeQuestion) -> Json:
    """Return the evidence entry for the unparsable replies to `questions`, if there are any."""
    replies = [reply for question in questions for reply in question.unreadable_replies]
    return {"unread_replies": replies} if replies else {}


def hash_prompts(*prompts: Prompt) -> str:
    """Return a hash of the system prompt and `prompts`, for use as a scorer's `version`."""
    return compute_hash(SYSTEM_PROMPT, *map(astuple, prompts))


async def gather_then_raise_first_error[T](awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Await `awaitables` concurrently. Raise the first exception only after all have finished."""
    if len(pending := list(awaitables)) < 2:  # avoid creating a task in the common case
        return [await awaitable for awaitable in pending]
    results = []
    for result in await asyncio.gather(*pending, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
