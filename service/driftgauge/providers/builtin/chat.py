"""The built-in chat model: SmolLM2 on CTranslate2."""

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, override

import numpy as np
from numpy.typing import NDArray

from driftgauge.core.message import Message
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.providers.base import Abilities, ChatProvider
from driftgauge.providers.builtin.batcher import Batcher, BatchJob
from driftgauge.providers.builtin.checkpoints import HubCheckpoint
from driftgauge.providers.builtin.loader import LazyModelLoader
from driftgauge.providers.settings import FREE, ChatSettings, Price, Timeout
from driftgauge.providers.types import Call, Reply, Token
from driftgauge.serialization.records import Always
from driftgauge.serialization.schema import Choice, Json, format_name_suggestion

MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]
DEFAULT_MODEL = MODELS[1]
MODEL_VARIABLE = "DRIFTGAUGE_LOCAL_MODEL"

# From the models' chat template.
TURN_START, TURN_END = "<|im_start|>", "<|im_end|>"
DEFAULT_SYSTEM = Message(
    "system", "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
)

# Half of the models' context, because memory is quadratic in the prompt's length.
CONTEXT_TOKENS = 4096
LONG_PROMPT_TOKENS = CONTEXT_TOKENS // 2  # runs unbatched, in two parts, to save memory
DEFAULT_MAX_TOKENS = 512
TOP_LOGPROB_COUNT = 20
BATCH_SIZE = 16
BATCH_TOKENS = CONTEXT_TOKENS  # so that no batch takes more memory than one long prompt
LOGPROBS_BATCH_SIZE = 4  # these calls keep logits for the whole vocabulary at each token

# CTranslate2 has one random generator for the whole process.
_sampling_lock = threading.Lock()


class GenerationJob(BatchJob[Reply]):
    """A call with its tokenized prompt and the tokens generated so far."""

    def __init__(self, call: Call, prompt: list[str]) -> None:
        super().__init__()
        self.call, self.prompt = call, prompt
        self.has_preamble = call.messages[0].role != "system" or call.messages[0] == DEFAULT_SYSTEM
        requested_tokens = call.params.max_tokens or max(
            DEFAULT_MAX_TOKENS, 2 * call.expected_tokens
        )
        self.max_tokens = min(requested_tokens, CONTEXT_TOKENS - len(prompt))
        self.is_sampled = bool(call.params.temperature) and call.params.top_p != 0
        self.token_ids: list[int] = []
        self.reply: Reply | None = None


@dataclass(frozen=True, kw_only=True)
class LocalChatSettings(ChatSettings):
    provider: Annotated[Always[str], Choice(["local"])] = "local"
    # No timeout: calls wait in the batcher's queue, and the first may wait for a download.
    timeout_seconds: Timeout = None
    price: Price | None = FREE
    model: Annotated[
        str | None, Choice(MODELS, f"By default {MODEL_VARIABLE}, or else {DEFAULT_MODEL}.")
    ] = None
    precision: Annotated[
        Literal["int8", "float32"],
        "The compute precision. float32 is slower, and closer to the published model.",
    ] = "int8"


class LocalChat(ChatProvider):
    """The `local` provider, which runs SmolLM2 in this process."""

    Settings: ClassVar[type[LocalChatSettings]] = LocalChatSettings
    abilities = Abilities(local=True)
    context_tokens = CONTEXT_TOKENS

    def __init__(self, settings: LocalChatSettings) -> None:
        super().__init__(settings)
        self.model = settings.model or os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL
        if self.model not in MODELS:
            raise InvalidRequest(MODEL_VARIABLE, f"Not known. {format_name_suggestion('', MODELS)}")
        self.precision = settings.precision
        self._checkpoint = HubCheckpoint(self.model)
        self._loader = LazyModelLoader(lambda: ChatDecoder(self._checkpoint, self.precision))
        self._batcher = Batcher(
            lambda batch: self._loader.model.generate_batch(batch),
            _can_run_as_batch,
            linger_seconds=0.02,
        )

    @property
    @override
    def identity(self) -> Json:
        return super().identity | self._checkpoint.identity | {"precision": self.precision}

    @override
    def fetch(self) -> None:
        """Download and convert the model, so that it needs no network later."""
        from driftgauge.providers.builtin.conversion import ensure_converted_model

        ensure_converted_model(self._checkpoint)

    @override
    async def complete(self, call: Call) -> Reply:
        [prompt] = await self._loader.map_with_model(
            ChatDecoder.tokenize_prompt, [call.messages], len
        )
        if len(prompt) >= CONTEXT_TOKENS:
            raise Unmeasured(
                "context_overflow",
                f"The prompt has {len(prompt):,} tokens, and the built-in model holds "
                f"{CONTEXT_TOKENS:,} with its reply. Shorten it, or use a larger model.",
            )
        reply: Reply = await self._batcher.submit(GenerationJob(call, prompt))
        return reply


class ChatDecoder:
    """A loaded chat model and its tokenizer. All methods block."""

    def __init__(self, checkpoint: HubCheckpoint, precision: str) -> None:
        from ctranslate2 import Generator
        from tokenizers import Tokenizer

        from driftgauge.providers.builtin.conversion import ensure_converted_model

        self._name = checkpoint.name
        self._generator = Generator(str(ensure_converted_model(checkpoint)), compute_type=precision)
        self._tokenizer = Tokenizer.from_file(checkpoint.get_file("tokenizer.json")).compile()
        self._preamble = self._tokenize_turn(DEFAULT_SYSTEM)

    def tokenize_prompt(self, messages: Sequence[Message]) -> list[str]:
        """Return the tokens of `messages` in the chat template, ending at the reply's start."""
        if messages[0].role != "system":
            messages = [DEFAULT_SYSTEM, *messages]
        turns = [token for message in messages for token in self._tokenize_turn(message)]
        return [*turns, TURN_START, *self._tokenize_text("assistant\n")]

    def _tokenize_turn(self, message: Message) -> list[str]:
        text = f"{message.role}\n{message.text}"
        return [TURN_START, *self._tokenize_text(text), TURN_END, *self._tokenize_text("\n")]

    def _tokenize_text(self, text: str) -> list[str]:
        """Tokenize `text`, treating special tokens in it as ordinary text."""
        return self._tokenizer.tokenize(text, encode_special_tokens=True)

    def generate_batch(self, batch: Sequence[GenerationJob]) -> None:
        """Generate a reply for each job of `batch`, and set it as the job's result."""
        from ctranslate2 import set_random_seed

        call = batch[0].call
        if not batch[0].is_sampled:
            return self._run_generator(batch)
        with _sampling_lock:
            if call.seed is not None:
                set_random_seed(call.seed % 2**31)
            return self._run_generator(
                batch,
                sampling_topk=0,
                sampling_topp=call.params.top_p or 1,
                sampling_temperature=max(call.params.temperature or 0, 1e-3),  # it is a divisor
            )

    def _run_generator(self, batch: Sequence[GenerationJob], **sampling: float) -> None:
        # CTranslate2 processes `static_prompt` first, and can cache the resulting state. That cache
        # is never evicted, so it is used only for the default system prompt.
        first_prompt = batch[0].prompt
        is_long = len(first_prompt) > LONG_PROMPT_TOKENS
        static_length = (
            len(first_prompt) * 3 // 5 if is_long else len(self._preamble) * batch[0].has_preamble
        )
        logprobs, start_time = batch[0].call.logprobs, time.monotonic()
        results = self._generator.generate_batch(
            [job.prompt[static_length:] for job in batch],
            static_prompt=first_prompt[:static_length] or None,
            cache_static_prompt=not is_long,
            include_prompt_in_result=False,
            max_length=max(job.max_tokens for job in batch),
            return_logits_vocab=logprobs,
            callback=lambda step: self._append_token_and_check_finished(
                batch[step.batch_id], step, start_time
            ),
            **sampling,
        )
        for job, result in zip(batch, results, strict=True):
            if logprobs and job.reply:
                job.reply.tokens = self._build_logprob_tokens(
                    job.token_ids, result.logits[0], job.reply.text
                )
                job.set_result_if_pending(job.reply)

    def _append_token_and_check_finished(
        self, job: GenerationJob, step: Any, start_time: float
    ) -> bool:
        """Append the token in `step` to `job`, and return whether the job is finished."""
        if job.cancelled():
            return True
        job.token_ids.append(step.token_id)
        stops = job.call.params.stop or ()
        is_last = step.is_last or len(job.token_ids) >= job.max_tokens
        if not (is_last or stops):
            return False
        text = self._tokenizer.decode(job.token_ids)
        stop_index = min((text.index(stop) for stop in stops if stop in text), default=None)
        if stop_index is None and not is_last:
            return False
        job.reply = Reply(
            text[:stop_index],
            "stop" if stop_index is not None or step.token == TURN_END else "truncated",
            version=self._name,
            input_tokens=len(job.prompt),
            output_tokens=len(job.token_ids),
            seconds=time.monotonic() - start_time,  # excludes time in the queue
        )
        if not job.call.logprobs:  # no need to wait for the rest of the batch
            job.set_result_if_pending(job.reply)
        return True

    def _build_logprob_tokens(
        self, token_ids: list[int], steps: Sequence[Any], text: str
    ) -> list[Token]:
        """Return the tokens of `text`. A multi-token character is assigned to its last token."""
        stream = self._tokenizer.decode_stream(skip_special_tokens=True)
        tokens = []
        for token_id, step in zip(token_ids, steps, strict=True):
            if not text:
                break
            piece = (stream.step(token_id) or "")[: len(text)]
            text = text[len(piece) :]
            tokens.append(Token(piece, self._get_top_logprobs(np.array(step))))
        return tokens

    def _get_top_logprobs(self, logits: NDArray[np.float32]) -> dict[str, float]:
        logits = logits - logits.max()
        logprobs = logits - np.log(np.exp(logits).sum())
        top = np.argpartition(logprobs, -TOP_LOGPROB_COUNT)[-TOP_LOGPROB_COUNT:]
        alternatives: dict[str, float] = {}
        for token_id in sorted(top.tolist(), key=lambda token_id: -logprobs[token_id]):
            text = self._tokenizer.decode([token_id], skip_special_tokens=False)
            alternatives.setdefault(text, float(logprobs[token_id]))
        return alternatives


def _can_run_as_batch(batch: Sequence[GenerationJob]) -> bool:
    """Return whether each job would get the same reply in `batch` as it would alone.

    A seed determines a sampled reply only if it runs alone. Prompts must have equal lengths,
    because CTranslate2 processes tokens beyond the shortest prompt with different int8 rounding.
    """
    shapes = {(len(job.prompt), job.has_preamble, job.call.logprobs) for job in batch}
    return (
        len(shapes) == 1
        and not any(job.is_sampled for job in batch)
        and len(batch) <= (LOGPROBS_BATCH_SIZE if batch[0].call.logprobs else BATCH_SIZE)
        and sum(len(job.prompt) + job.max_tokens for job in batch) <= BATCH_TOKENS
    )
