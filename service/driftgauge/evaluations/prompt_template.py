"""Rendering of a case into the messages for the model under test."""

from collections.abc import Iterable

from driftgauge.core.case import Case, replace_last_user_text
from driftgauge.core.message import Message, to_text_or_json
from driftgauge.errors import InvalidRequest
from driftgauge.text.template import find_placeholder_names, render_template

IDENTITY_TEMPLATE = "{input}"


class PromptTemplate:
    """A prompt template and a system prompt. Errors name `field_path` as the template's field."""

    def __init__(
        self, text: str, system: str | None, cases: Iterable[Case], field_path: str = "template"
    ) -> None:
        self.text = text
        self.field_path = field_path
        self.placeholders = set(find_placeholder_names(text))
        self._system = system
        # The system prompt is a template only if it refers to a variable of some case.
        system_names = set(find_placeholder_names(system or ""))
        uses_case_vars = bool(system_names) and any(
            system_names & case.vars.keys() for case in cases
        )
        self._system_placeholders = system_names if uses_case_vars else set()

    @property
    def has_contexts_placeholder(self) -> bool:
        return "contexts" in self.placeholders | self._system_placeholders

    def has_unsent_contexts(self, case: Case) -> bool:
        """Return whether `case` has a context that no placeholder inserts into the prompt."""
        if self.has_contexts_placeholder or not case.contexts:
            return False
        names = self.placeholders | self._system_placeholders
        sent_text = "\n".join(to_text_or_json(case.vars[name]) for name in names & case.vars.keys())
        return any(passage not in sent_text for passage in case.contexts)

    def validate_case(self, case: Case, case_path: str) -> None:
        """Raise `InvalidRequest` unless `case` fills every placeholder and its input is sent."""
        if self.text == IDENTITY_TEMPLATE and not case.messages:
            raise InvalidRequest(f"{case_path}.input", "Required when there is no `template`.")
        variable_names = self._build_variables(case, "").keys()
        placeholders_by_field = {
            self.field_path: self.placeholders,
            "system": self._system_placeholders,
        }
        for field_path, names in placeholders_by_field.items():
            for name in sorted(names - variable_names):
                if name in ("input", "contexts"):
                    message = f"Required by {{{name}}} in `{field_path}`."
                    raise InvalidRequest(f"{case_path}.{name}", message)
                raise InvalidRequest(
                    field_path,
                    f"{{{name}}} is not defined in {case_path}. Add it to the case's `vars`, or "
                    f"write \\{{{name}}} to send it literally.",
                )
        if case.messages and "input" not in self.placeholders:
            raise InvalidRequest(self.field_path, "Must contain the placeholder {input}.")
        if case.messages and "input" in case.vars:
            message = "Conflicts with the case's `input`. Rename the variable."
            raise InvalidRequest(f"{case_path}.vars.input", message)

    def render_prompt(self, case: Case, input_text: str) -> str:
        """Return the template filled with the variables of `case`, and `input_text` as {input}."""
        if self.text == IDENTITY_TEMPLATE:
            return input_text
        return render_template(self.text, self._build_variables(case, input_text))

    def render_first_call_messages(self, case: Case) -> list[Message]:
        """Return the messages of the first call for `case`, without the system prompt."""
        last_user_text = next((m.text for m in reversed(case.messages) if m.role == "user"), "")
        return replace_last_user_text(case.messages, self.render_prompt(case, last_user_text))

    def render_system_prompt(self, case: Case) -> str | None:
        """Return the system prompt for `case`, or None if the request has none."""
        if not (self._system and self._system_placeholders):
            return self._system
        return render_template(self._system, self._build_variables(case, case.question))

    def _build_variables(self, case: Case, input_text: str) -> dict[str, str]:
        variables = {name: to_text_or_json(value) for name, value in case.vars.items()}
        if case.messages:
            variables["input"] = input_text
        if case.contexts is not None:
            variables["contexts"] = "\n\n".join(case.contexts)
        return variables
