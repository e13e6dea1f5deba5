"""The trivia prompts. Their instructions are part of a report's signature."""

from collections.abc import Iterable, Sequence

import orjson

from driftgauge.core.message import Message
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.trivia.results import TriviaItem
from driftgauge.text.parsers.option_matching import Options
from driftgauge.text.template import find_placeholder_names, render_template

SINGLE_INSTRUCTION = "Reply with only the letter of the correct option."
BATCH_INSTRUCTION = (
    "Answer each numbered question above. Reply with only a JSON object that maps every "
    'question\'s number to the letter of its correct option, in the form {"1": "<letter>"}.'
)


def validate_template(template: str, items: Iterable[TriviaItem]) -> None:
    """Raise `InvalidRequest` if `template` lacks a required placeholder, or `items` lack one."""
    names = set(find_placeholder_names(template))
    if "question" not in names or not names & {"choices", "options"}:
        raise InvalidRequest("template", "Must contain the placeholders {question} and {choices}.")
    for item in items:
        for name in sorted(names - _build_template_variables(item).keys()):
            raise InvalidRequest(
                "template",
                f"{{{name}}} is not defined for question '{item.id}', which has "
                f"{', '.join(_build_template_variables(item))}. "
                f"Write \\{{{name}}} to send it literally.",
            )


def build_prompt(items: Sequence[TriviaItem], template: str | None, is_batch: bool) -> str:
    """Return the prompt for `items`. With `is_batch`, number them and ask for a JSON reply."""
    if template:
        return render_template(template, _build_template_variables(items[0]))
    blocks = [f"{item.question}\n{_format_options(item.options)}" for item in items]
    if is_batch:
        blocks = [f"{number}. {block}" for number, block in enumerate(blocks, 1)]
    return "\n\n".join([*blocks, BATCH_INSTRUCTION if is_batch else SINGLE_INSTRUCTION])


def build_example_messages(
    examples: Sequence[TriviaItem], template: str | None, is_batch: bool
) -> list[Message]:
    """Return `examples` as user and assistant messages, in the format of the real questions."""
    if is_batch and examples:
        letters = {str(number): item.expected for number, item in enumerate(examples, 1)}
        turns = [(examples, orjson.dumps(letters).decode())]
    else:
        turns = [([item], item.expected) for item in examples]
    return [
        message
        for items, reply in turns
        for message in (
            Message("user", build_prompt(items, template, is_batch)),
            Message("assistant", reply),
        )
    ]


def _format_options(options: Options) -> str:
    return "\n".join([f"{label}) {option}" for label, option in options.items()])


def _build_template_variables(item: TriviaItem) -> dict[str, str]:
    options_text = _format_options(item.options)
    variables = {"question": item.question, "choices": options_text, "options": options_text}
    category_variables = (
        dict.fromkeys(("category", "subject"), item.category) if item.category else {}
    )
    return {**variables, "letters": ", ".join(item.options), **category_variables}
