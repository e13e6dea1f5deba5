"""Unions load strictly, and one class's schema does not change another's."""

from dataclasses import dataclass
from typing import Annotated

import pytest

from driftgauge.errors import InvalidRequest
from driftgauge.serialization.records import get_schema, load_record
from driftgauge.serialization.schema import Name


def test_an_alias_is_not_mutated_by_a_class_that_uses_it():
    alias = Annotated[str, Name("A name.")]

    @dataclass
    class Optional:
        name: alias | None = None
        title: Annotated[alias, "A title."] = ""

    @dataclass
    class Required:
        name: alias

    assert load_record(Optional, {"name": None}).name is None
    with pytest.raises(InvalidRequest, match="null"):
        load_record(Required, {"name": None})
    assert get_schema(Required)().fields["name"].metadata == {"description": "A name."}


@pytest.mark.parametrize(
    ("field", "valid_value", "invalid_values"),
    [
        ("max_regression", 0.1, [[{"a": 1}], {"a": 1}, True, []]),
        ("max_regression", "20%", [["20%"]]),
        ("human", {"exact": 1}, [[{"a": 1}], {"exact": [1]}]),
    ],
)
def test_a_union_in_a_saved_report_loads_strictly(serve, field, valid_value, invalid_values):
    app = serve()
    cases = [{"input": "Ready?", "output": "yes", "reference": "yes"}]
    request = {"cases": cases, "scorers": [{"type": "exact"}]}
    report = app.evaluate("cases", **request, gate=[{"metric": "exact", "min": 0.5}])
    record = report["gate"]["rules"][0] if field == "max_regression" else report["items"][0]
    record[field] = valid_value
    app.evaluate("cases", **request, baseline=report)
    for record[field] in invalid_values:
        problem = app.evaluate("cases", **request, baseline=report, status=422)
        assert problem["detail"].startswith("baseline.")
