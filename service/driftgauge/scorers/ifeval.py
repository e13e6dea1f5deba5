"""IFEval (Zhou et al. 2023): instructions that a program can verify."""

from dataclasses import dataclass
from typing import override

from driftgauge.core.case import Case, Response
from driftgauge.core.score import Metric, Score
from driftgauge.scorers.base import Scorer, ScorerOptions, run_in_thread_if_large
from driftgauge.serialization.schema import Json
from driftgauge.text import ifeval

LOOSE_DESCRIPTION = "ignoring Markdown asterisks and the first or last line"
DESCRIPTIONS_BY_SUFFIX = {
    "": "The output follows all of its case's instructions.",
    "_loose": f"The output follows all of its case's instructions, {LOOSE_DESCRIPTION}.",
    "_instruction": "The share of instructions that are followed.",
    "_instruction_loose": f"The share of instructions that are followed, {LOOSE_DESCRIPTION}.",
}


@dataclass(frozen=True, kw_only=True)
class IFEvalOptions(ScorerOptions):
    """The output follows the case's `instruction_id_list`.

    The metric with the scorer's name is the strict prompt-level score. The other metrics add the
    suffixes `_loose`, `_instruction` and `_instruction_loose`.
    """


class IFEval(Scorer[IFEvalOptions]):
    Options = IFEvalOptions
    version = 2
    required_fields = ("output", "instruction_id_list")

    @property
    @override
    def metrics(self) -> dict[str, Metric]:
        better = self.metric.better
        return {
            self.name + suffix: Metric(better, about=about)
            for suffix, about in DESCRIPTIONS_BY_SUFFIX.items()
        }

    @override
    def validate_case(self, case: Case) -> None:
        ifeval.validate_instructions(*_get_instruction_ids_and_arguments(case))

    @override
    async def score(self, case: Case, response: Response) -> Score:
        instruction_ids, arguments = _get_instruction_ids_and_arguments(case)
        evidence: Json = {"instructions": instruction_ids}
        values, weights, followed = {}, {}, list[bool]()
        character_count = len(response.text) * len(instruction_ids)
        for mode, suffix in (("strict", ""), ("loose", "_loose")):
            if not (followed and all(followed)):  # a strict pass implies a loose pass
                followed = await run_in_thread_if_large(
                    character_count,
                    ifeval.check_instructions_followed,
                    response.text,
                    instruction_ids,
                    arguments,
                    mode == "loose",
                )
            evidence[mode] = followed
            instruction_metric = f"{self.name}_instruction{suffix}"
            values[self.name + suffix] = float(all(followed))
            values[instruction_metric] = sum(followed) / len(instruction_ids)
            weights[instruction_metric] = len(instruction_ids)
        return Score(values.pop(self.name), evidence, values, weights)


def _get_instruction_ids_and_arguments(case: Case) -> tuple[list[str], list[Json]]:
    instruction_ids = [*(case.instruction_id_list or ())]
    return instruction_ids, [*(case.kwargs or [{}] * len(instruction_ids))]
