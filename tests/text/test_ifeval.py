import json

import pytest

from driftgauge.text.ifeval import check_instructions_followed, validate_instructions
from driftgauge.text.ifeval.checkers import CHECKERS


@pytest.mark.parametrize("mode", ["strict", "loose"])
def test_verdicts_equal_the_reference_checkers(data, mode):
    agreements, kinds = [], set()
    for row in map(json.loads, (data / "ifeval.jsonl").read_text().splitlines()):
        kinds.update(row["instruction_id_list"])
        validate_instructions(row["instruction_id_list"], row["kwargs"])
        verdicts = check_instructions_followed(
            row["response"], row["instruction_id_list"], row["kwargs"], mode == "loose"
        )
        agreements += [
            v == row[mode][i] for i, v in enumerate(verdicts) if i not in row["unstable"]
        ]
    assert kinds == set(CHECKERS) and len(kinds) == 25
    assert len(agreements) == 832 and sum(agreements) / len(agreements) >= 0.99


def test_loose_mode_ignores_first_line_but_rejects_empty_output():
    instruction = ["startend:quotation"], [{}]
    assert check_instructions_followed('Sure:\n"Hello"', *instruction) == [False]
    assert check_instructions_followed('Sure:\n"Hello"', *instruction, loose=True) == [True]
    assert check_instructions_followed(" ", ["punctuation:no_comma"], [{}], loose=True) == [False]


def test_sentences_inside_quotes_count():
    arguments = [{"relation": "at least", "num_sentences": 3, "keyword": None}]
    assert check_instructions_followed(
        '"One is here. Two. And three!"', ["length_constraints:number_sentences"], arguments
    ) == [True]


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("punctuation:no_commas", {}, "Did you mean 'punctuation:no_comma'"),
        ("keywords:existence", {}, "takes: keywords"),
        ("keywords:existence", {"keywords": "one"}, "a list"),
        ("length_constraints:number_words", {"relation": "over", "num_words": 3}, "at least"),
        ("length_constraints:number_paragraphs", {"num_paragraphs": 1.5}, "whole number"),
        ("language:response_language", {"language": "Klingon"}, "one of: af"),
    ],
)
def test_rejects_invalid_instruction_with_message(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        validate_instructions([kind], [arguments])
