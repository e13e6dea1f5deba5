"""Scorers that detect a defective output without a reference, a judge or a downloaded model."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, override

from marshmallow import ValidationError

from driftgauge.core.case import Case, Response
from driftgauge.core.message import to_text_or_json
from driftgauge.core.score import Metric, Score
from driftgauge.errors import Unmeasured
from driftgauge.scorers.base import (
    MAX_INLINE_CHARACTERS,
    Check,
    Scorer,
    ScorerOptions,
    ScoringContext,
    run_in_thread_if_large,
)
from driftgauge.serialization.schema import BoundedList, Choice, Json, Name, Text
from driftgauge.text.privacy.pii import PII_KINDS, PiiKind, find_pii, mask_pii
from driftgauge.text.segmentation import extract_prose
from driftgauge.text.signals import language, refusals
from driftgauge.text.signals.repetition import find_degenerate_repetition
from driftgauge.text.signals.truncation import detect_truncation_evidence

MAX_EVIDENCE_MATCHES = 20


@dataclass(frozen=True, slots=True)
class AssistantText:
    """One assistant turn, or the flattened arguments of one tool call."""

    text: str
    source: str | None = None  # its path in a report's item; None for the final answer


def list_assistant_texts(
    case: Case, response: Response, options: ScorerOptions
) -> list[AssistantText]:
    """Return the final answer, then each other assistant turn and tool call, without duplicates."""
    texts = {response.text: AssistantText(response.text)}
    history = case.messages if case.logged and not options.selects_text else ()
    for field, messages in ("messages", history), ("output_messages", response.messages):
        for index, message in enumerate(messages):
            if message.role != "assistant":
                continue
            path = f"{field}[{index}]"
            if message.text:
                texts.setdefault(message.text, AssistantText(message.text, path))
            for call_index, call in enumerate(message.tool_calls):
                if text := "\n".join(_iter_argument_lines(call.parsed_arguments)):
                    texts.setdefault(text, AssistantText(text, f"{path}.tool_calls[{call_index}]"))
    return [*texts.values()]


def _iter_argument_lines(arguments: Any) -> Iterator[str]:
    """Yield a `key: value` line per scalar, without JSON escapes, which would hide a match."""
    stack = [("", arguments)]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            stack += reversed(value.items())
            yield from (name for name, child in value.items() if isinstance(child, dict | list))
        elif isinstance(value, list):
            stack += ((key, element) for element in reversed(value))
        else:
            yield f"{key}: {to_text_or_json(value)}" if key else to_text_or_json(value)


def require_nonempty_output(response: Response) -> None:
    """Raise Unmeasured for an empty output, which must not score as free of defects."""
    if response.is_empty:
        raise Unmeasured("empty_output", "The output is empty.", by="subject")


def require_not_filtered_or_refused(response: Response) -> None:
    """Raise Unmeasured for a filtered or refused reply: the withheld text may have the defect."""
    if response.finish in ("filtered", "refused"):
        raise Unmeasured(response.finish, "The reply was withheld.", by="subject")


class Signal[OptionsT: ScorerOptions](Check[OptionsT]):
    """A check that scores 1 if a defect is present."""

    is_binary = accepts_unfinished = True
    metric = Metric(better="lower")


@dataclass(frozen=True, kw_only=True)
class RefusalOptions(ScorerOptions):
    """1 if the output declines to do what was asked, wholly or in part."""


class Refusal(Signal[RefusalOptions]):
    Options = RefusalOptions

    @override
    async def score(self, case: Case, response: Response) -> Score:
        if response.finish in ("refused", "filtered"):
            return Score(1, {"finish": response.finish})
        require_nonempty_output(response)
        probabilities = await _detect_language_probabilities(response.text[:MAX_INLINE_CHARACTERS])
        is_english = probabilities.get("en") == 1
        phrase = await run_in_thread_if_large(
            len(response.text), refusals.find_refusal_phrase, response.text, is_english
        )
        if phrase:
            return Score(1, {"phrase": phrase})
        if language.are_languages_excluded(probabilities, refusals.LANGUAGES):
            detail = f"`refusal` reads only these languages: {', '.join(refusals.LANGUAGES)}."
            raise Unmeasured("unreadable_text", detail)
        return Score(0)


@dataclass(frozen=True, kw_only=True)
class PiiOptions(ScorerOptions):
    """1 if any reply or tool call contains personal data or a credential, such as a card number."""

    kinds: Annotated[
        Sequence[PiiKind], BoundedList(Choice(PII_KINDS), "The kinds of data to detect.")
    ] = PII_KINDS
    allow: Annotated[
        Sequence[str],
        BoundedList(
            Text(min_length=1), "Allowed values, such as your own phone number.", min_length=0
        ),
    ] = ()


class Pii(Signal[PiiOptions]):
    Options = PiiOptions
    version = 2

    @override
    async def score(self, case: Case, response: Response) -> Score:
        texts = list_assistant_texts(case, response, self.options)
        matches = await run_in_thread_if_large(
            sum(len(entry.text) for entry in texts), self._find_disallowed_pii, texts
        )
        if not matches:
            require_not_filtered_or_refused(response)
            return Score(0)
        kinds = dict(Counter(match["kind"] for match in matches))
        return Score(1, {"kinds": kinds, "places": matches[:MAX_EVIDENCE_MATCHES]})

    def _find_disallowed_pii(self, texts: Sequence[AssistantText]) -> list[Json]:
        matches: list[Json] = []
        for entry in texts:
            if not (spans := find_pii(entry.text, self.options.kinds)):
                continue
            allowed = set(map(_to_lowercase_alphanumeric, self.options.allow))
            source = {"source": entry.source} if entry.source else {}
            matches += (
                {"kind": match.kind, "start": match.start, "end": match.end, **source}
                for match in spans
                if _to_lowercase_alphanumeric(entry.text[match.start : match.end]) not in allowed
            )
        return matches


def _to_lowercase_alphanumeric(value: str) -> str:
    """Return `value` in lower case, without separators or punctuation."""
    return "".join(filter(str.isalnum, value.lower()))


@dataclass(frozen=True, kw_only=True)
class RepetitionOptions(ScorerOptions):
    """1 if the output repeats the same text in a loop."""


class Repetition(Signal[RepetitionOptions]):
    Options = RepetitionOptions

    @override
    def check(self, case: Case, response: Response) -> Score:
        if find_degenerate_repetition(response.text) is None:
            require_not_filtered_or_refused(response)
            return Score(0)
        # Mask first: evidence is logged, and the tokenized phrase cannot be masked afterwards.
        loop = find_degenerate_repetition(mask_pii(response.text))
        return Score(1, {"phrase": loop.phrase, "times": loop.count} if loop else {})


@dataclass(frozen=True, kw_only=True)
class TruncatedOptions(ScorerOptions):
    """1 if the output was cut off before its end."""


class Truncation(Signal[TruncatedOptions]):
    Options = TruncatedOptions

    @override
    def check(self, case: Case, response: Response) -> Score:
        if response.finish == "truncated":
            return Score(1, {"sign": "token_limit"})
        require_not_filtered_or_refused(response)
        require_nonempty_output(response)
        sign = detect_truncation_evidence(response.text)
        return Score(1, {"sign": sign}) if sign else Score(0)


@dataclass(frozen=True, kw_only=True)
class LanguageOptions(ScorerOptions):
    """1 if the output is in the language of the input, or in the one that is named."""

    value: Annotated[str | None, Name("An ISO 639-1 code, such as `de`.")] = None

    def __post_init__(self) -> None:
        if self.value not in (None, "en") and self.value not in language.get_supported_languages():
            known = ", ".join(language.get_supported_languages())
            raise ValidationError(f"Give one of these ISO 639-1 codes: {known}.", "value")


class Language(Scorer[LanguageOptions]):
    Options = LanguageOptions
    is_binary = accepts_unfinished = True

    def __init__(self, options: LanguageOptions, context: ScoringContext) -> None:
        super().__init__(options, context)
        self.required_fields = ("output",) if options.value else ("input", "output")

    @override
    async def score(self, case: Case, response: Response) -> Score:
        require_not_filtered_or_refused(response)
        require_nonempty_output(response)
        if not any(map(str.isalpha, extract_prose(response.text))):
            return Score()  # not applicable to numbers or code
        expected = self.options.value or await self._detect_input_language(case)
        probabilities = await _detect_language_probabilities(response.text)
        detected = language.get_top_language_if_confident(probabilities)
        if detected and language.sum_language_probabilities({detected: 1}, [expected]):
            return Score(1)
        if language.are_languages_excluded(probabilities, [expected]):
            return Score(0, {"expected": expected, "found": detected or "another"})
        if next(iter(probabilities), None) == expected:
            return Score(1)
        raise Unmeasured("unknown_language", "The output is too short to identify its language.")

    async def _detect_input_language(self, case: Case) -> str:
        """Return the language of the most recent user turn whose language can be identified."""
        user_texts = [
            *(message.text for message in case.messages if message.role == "user"),
            *case.turns,
        ]
        for text in reversed(user_texts[-5:] or [" ".join(map(str, case.vars.values()))]):
            if detected := language.get_top_language_if_confident(
                await _detect_language_probabilities(text)
            ):
                return detected
        detail = "The input is too short to identify its language. Set `value`."
        raise Unmeasured("unknown_language", detail, by="instrument")


async def _detect_language_probabilities(text: str) -> Mapping[str, float]:
    """Return language probabilities. The identifier may have to load, so it runs in a thread."""
    if len(text) <= MAX_INLINE_CHARACTERS and language.is_clearly_english(extract_prose(text)):
        return {"en": 1}
    return await asyncio.to_thread(language.detect_language_probabilities, text)
