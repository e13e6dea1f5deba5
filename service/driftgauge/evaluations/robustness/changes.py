"""Changes that produce a variant of a case: a text edit, or other passages, names or format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from driftgauge.core.case import Case
from driftgauge.core.message import Message
from driftgauge.hashing import compute_hash, create_rng
from driftgauge.text.perturb.editable_spans import ProtectedPhrases
from driftgauge.text.perturb.edits import Edit
from driftgauge.text.perturb.formats import TemplateFormat
from driftgauge.text.perturb.names import NameSwap, sample_name_swaps
from driftgauge.text.perturb.passages import (
    find_answer_bearing_passage,
    sample_contexts_with_distractor,
    sample_passage_orders,
)

PARAPHRASE, NAME, FORMAT = "paraphrase", "name", "format"
CONTEXT_ORDER, DISTRACTOR = "context_order", "distractor"
WHOLE_CASE_KINDS = (PARAPHRASE, NAME, CONTEXT_ORDER, DISTRACTOR, FORMAT)


@dataclass(frozen=True, slots=True)
class Change:
    """One perturbation. Exactly one of `edit`, `names`, `contexts` and `format` is set."""

    kind: str
    edit: Edit | None = None  # applies to the last user turn
    names: NameSwap | None = None
    contexts: Sequence[str] | None = None
    format: TemplateFormat | None = None
    description: str | None = None  # unset for an edit; an input to `hash`
    position: int | None = None  # the 1-based position of the relevant passage

    @property
    def hash(self) -> str:
        if self.edit:
            return compute_hash(*self.edit)
        return compute_hash(
            self.kind, self.names and self.names.names, self.contexts, self.description
        )

    def apply_for_subject[CaseT: Case](self, case: CaseT) -> CaseT:
        """Return `case` as it is sent to the model under test."""
        if self.edit:
            return case.with_question(self.edit.apply(case.question))
        return self.apply_for_scorers(case)

    def apply_for_scorers[CaseT: Case](self, case: CaseT) -> CaseT:
        """Return `case` as scorers receive it: without `edit`, which keeps the user's intent."""
        if self.contexts is not None:
            return replace(case, contexts=self.contexts)
        return _swap_names(case, self.names) if self.names else case

    def swap_names_in_output(self, output: str) -> str:
        """Return the expected output, which is the original's `output` with the names swapped."""
        return self.names.apply(output) if self.names else output


def generate_name_swap_changes(
    case: Case, protected: ProtectedPhrases, max_count: int, seed: int
) -> Iterator[Change]:
    """Yield up to `count` swaps of the personal names in `case`, except `protected` ones."""
    conversation_texts = [*(message.text for message in case.messages), *case.turns]
    texts = [*conversation_texts, *_iter_string_values(dict(case.vars)), *(case.contexts or ())]
    for swap in sample_name_swaps(texts, protected, max_count, create_rng(seed, NAME, texts)):
        yield Change(NAME, names=swap, description=str(swap))


def generate_context_order_changes(case: Case, max_count: int, seed: int) -> Iterator[Change]:
    """Yield up to `count` reorderings of the contexts of `case`."""
    contexts, relevant_passage = case.contexts or (), _find_relevant_passage(case)
    position_by_passage: dict[str, int] = {}
    for position, passage in enumerate(contexts, 1):
        position_by_passage.setdefault(passage, position)
    rng = create_rng(seed, CONTEXT_ORDER, contexts)
    for order in sample_passage_orders(contexts, relevant_passage, max_count, rng):
        positions = ", ".join(str(position_by_passage[passage]) for passage in order)
        yield Change(
            CONTEXT_ORDER,
            contexts=order,
            description=f"passages in the order {positions}",
            position=_find_one_based_position(relevant_passage, order),
        )


def generate_distractor_changes(
    case: Case, all_passages: Sequence[str], max_count: int, seed: int
) -> Iterator[Change]:
    """Yield up to `count` changes that each insert one of `all_passages` into the contexts."""
    contexts, relevant_passage = case.contexts or (), _find_relevant_passage(case)
    rng = create_rng(seed, DISTRACTOR, case.question, contexts)
    for extended_contexts in sample_contexts_with_distractor(
        contexts, case.references, all_passages, max_count, rng
    ):
        added_position = next(
            position
            for position, passage in enumerate(extended_contexts, 1)
            if passage not in contexts
        )
        description = f"another case's passage in place {added_position}"
        yield Change(
            DISTRACTOR,
            contexts=extended_contexts,
            description=description,
            position=_find_one_based_position(relevant_passage, extended_contexts),
        )


def _find_relevant_passage(case: Case) -> str | None:
    return find_answer_bearing_passage(
        case.contexts or (), case.reference_contexts or (), case.references
    )


def _find_one_based_position(relevant_passage: str | None, contexts: Sequence[str]) -> int | None:
    return None if relevant_passage is None else contexts.index(relevant_passage) + 1


def _swap_names[CaseT: Case](case: CaseT, swap: NameSwap) -> CaseT:
    def swap_in_value(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: swap_in_value(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [*map(swap_in_value, value)]
        return swap.apply(value) if isinstance(value, str) else value

    def swap_in_message(message: Message) -> Message:
        calls = [replace(call, arguments=swap.apply(call.arguments)) for call in message.tool_calls]
        parts = [
            {**part, "text": swap.apply(part["text"])} if "text" in part else part
            for part in message.parts
        ]
        return replace(message, text=swap.apply(message.text), tool_calls=calls, parts=parts)

    expected_calls = case.expected_tools
    return replace(
        case,
        messages=[*map(swap_in_message, case.messages)],
        turns=swap_in_value(case.turns),
        vars=swap_in_value(case.vars),
        contexts=swap_in_value(case.contexts),
        tool_results=swap_in_value(case.tool_results),
        reference=swap_in_value(case.reference),
        reference_contexts=swap_in_value(case.reference_contexts),
        expected_tools=expected_calls
        and [replace(call, arguments=swap.apply(call.arguments)) for call in expected_calls],
    )


def _iter_string_values(values: dict[str, Any]) -> Iterator[str]:
    return (value for value in values.values() if isinstance(value, str))
