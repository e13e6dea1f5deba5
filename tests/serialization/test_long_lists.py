"""A long list is read with a narrower schema, which must change neither results nor errors."""

import random

import pytest
from marshmallow import ValidationError

from driftgauge.evaluations.trivia.request import QuestionRow
from driftgauge.scorers.case_schema import CaseSchema
from driftgauge.serialization.records import Record
from driftgauge.serialization.schema import MAX_ERRORS, MIN_ROWS_TO_PRUNE_SCHEMA, BoundedList

CASE = {"input": "Why?", "output": "So.", "reference": ["So."], "group": 3, "scores": {"a": 1}}
QUESTION = {"question": "Why?", "choices": ["So", "No"], "answer": "A", "subject": "Logic"}


def load_rows(field, rows):
    try:
        return field.deserialize(rows), {}
    except ValidationError as error:
        return None, error.messages


@pytest.mark.parametrize(("row", "whole"), [(CaseSchema, CASE), (Record(QuestionRow), QUESTION)])
def test_rows_load_as_they_do_one_by_one(row, whole):
    field, rng, outcomes = BoundedList(row), random.Random(0), set()
    for _ in range(60):
        common_row = {name: value for name, value in whole.items() if rng.random() < 0.8}
        last_row = rng.choice(
            [common_row, whole, {"grop": "a"}, {**whole, "group": []}, "text", None]
        )
        rows = [common_row] * MIN_ROWS_TO_PRUNE_SCHEMA + [last_row]
        individual_results = [load_rows(field, [entry]) for entry in rows]
        errors = [(index, error[0]) for index, (_, error) in enumerate(individual_results) if error]
        loaded = None if errors else [entry for [entry], _ in individual_results]
        assert load_rows(field, rows) == (loaded, dict(errors[:MAX_ERRORS]))
        outcomes.add(bool(errors))
    assert outcomes == {True, False}
