"""Detect prompts that a server silently truncated to fit its context window.

The reported token count only suggests truncation. A second call with a few more words confirms it:
the count rises if the server read the whole prompt, and does not if the server truncated it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from driftgauge.errors import Unmeasured
from driftgauge.providers.types import Call, Reply

MIN_CONTEXT_TOKENS = 256
LONG_PROMPT_TOKENS = 1024
PADDING = "Read this first. "


class PromptTruncationDetector:
    """Detects truncation in one request's calls to one model."""

    def __init__(self) -> None:
        # The token count at which truncation has been confirmed.
        self._known_context_tokens: int | None = None
        # The lowest ratio of reported to estimated tokens that is accepted without a second call.
        self._min_token_ratio = 0.75

    async def raise_if_truncated(
        self,
        call: Call,
        estimated_tokens: int,
        reply: Reply,
        send_call: Callable[[Call], Awaitable[Reply]],
    ) -> None:
        """Raise Unmeasured if the server truncated the prompt of `call`.

        Args:
            call: The call that was sent.
            estimated_tokens: The estimated input tokens of `call`.
            reply: The reply to `call`, with the server's input token count.
            send_call: Sends the padded call that confirms a suspected truncation.
        """
        reported_tokens = reply.input_tokens or 0
        if not self._is_truncation_suspected(
            call, estimated_tokens, reported_tokens, reply.may_drop_turns
        ):
            return
        if (
            reported_tokens != self._known_context_tokens
            and await _verify_untruncated_with_padded_call(call, reported_tokens, send_call)
        ):
            self._min_token_ratio = min(
                self._min_token_ratio, 0.9 * reported_tokens / estimated_tokens
            )
            return
        if reported_tokens % MIN_CONTEXT_TOKENS == 0:
            self._known_context_tokens = reported_tokens
        remedy = "Shorten it, or give the server a longer context (Ollama: OLLAMA_CONTEXT_LENGTH)."
        raise Unmeasured(
            "context_overflow",
            f"The server truncated the prompt to {reported_tokens:,} tokens. {remedy}",
        )

    def _is_truncation_suspected(
        self, call: Call, estimated_tokens: int, reported_tokens: int, may_drop_turns: bool
    ) -> bool:
        if not reported_tokens or estimated_tokens < MIN_CONTEXT_TOKENS // 4:
            return False
        if reported_tokens % MIN_CONTEXT_TOKENS == 0:
            # The count looks like a context size. Check that the text is long enough to fill it.
            return 4 * estimated_tokens >= reported_tokens
        if may_drop_turns and sum(turn.role != "system" for turn in call.messages) > 1:
            return max(estimated_tokens, reported_tokens) >= LONG_PROMPT_TOKENS
        return LONG_PROMPT_TOKENS <= reported_tokens < self._min_token_ratio * estimated_tokens


async def _verify_untruncated_with_padded_call(
    call: Call, reported_tokens: int, send_call: Callable[[Call], Awaitable[Reply]]
) -> bool:
    # Pad the oldest turn, because servers drop that one first.
    messages = [*call.messages]
    index = next((index for index, turn in enumerate(messages) if turn.role != "system"), 0)
    parts = messages[index].parts and [{"type": "text", "text": PADDING}, *messages[index].parts]
    messages[index] = replace(messages[index], text=PADDING + messages[index].text, parts=parts)
    try:
        reply = await send_call(
            replace(call, messages=messages, params=replace(call.params, max_tokens=1))
        )
    except Unmeasured as failure:
        # A server that reports these errors does not truncate silently.
        if failure.reason in ("context_overflow", "truncated"):
            return True
        raise
    return (reply.input_tokens or 0) > reported_tokens
