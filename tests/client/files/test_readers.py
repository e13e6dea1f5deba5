"""The readers of suites and data files, called directly."""

import csv
import json
import random
from datetime import datetime, time, timedelta

import openpyxl
import pytest

from driftgauge.evaluations.registry import EVALUATION_KINDS
from driftgauge.runs.request import get_request_schema
from driftgauge_client import InvalidRequest, load_suite
from driftgauge_client.files.columns import FIELDS_BY_KIND, RequiredColumns
from driftgauge_client.files.dataset import Dataset
from driftgauge_client.files.number_formats import format_cell_datetime, format_cell_number
from driftgauge_client.files.text_file import TextFile


@pytest.fixture
def read_rows(tmp_path):
    def read(name, content, kind="cases", has_model=False, variables=(), **options):
        if content is not None:
            (tmp_path / name).write_bytes(content if type(content) is bytes else content.encode())
        return Dataset(
            TextFile(tmp_path / name),
            RequiredColumns(FIELDS_BY_KIND[kind], has_model, variables),
            **options,
        ).rows

    return read


@pytest.fixture
def read_suite(tmp_path):
    def read(text, **options):
        (tmp_path / "suite.yaml").write_text(text)
        return load_suite(tmp_path / "suite.yaml", **options)

    return read


@pytest.mark.parametrize(
    ("name", "content", "expected_tags"),
    [
        (
            "a.csv",
            "input,tags.plan,tags.zip,tags.age\nq,free,010,\n",
            {"plan": "free", "zip": "010"},
        ),
        ("a.csv", 'input,tags\nq,"{""plan"": ""free""}"\n', {"plan": "free"}),
        ("a.csv", 'input,tags\nq,"urgent, vip"\n', {"urgent": "true", "vip": "true"}),
        ("a.jsonl", '{"input": "q", "tags": ["vip"]}', {"vip": "true"}),
        (
            "a.jsonl",
            '{"input": "q", "tags": {"vip": true, "n": 1.10}}',
            {"vip": "true", "n": "1.10"},
        ),
    ],
)
def test_tags_are_read_as_strings(read_rows, name, content, expected_tags):
    assert read_rows(name, content) == [{"input": "q", "tags": expected_tags}]


def test_tags_column_still_fills_a_template_variable(read_rows):
    rows = read_rows("a.csv", "input,tags\nq,red\n", variables=["tags"])
    assert rows == [{"input": "q", "vars": {"tags": "red"}}]


@pytest.mark.parametrize("kind", FIELDS_BY_KIND)
def test_column_fields_match_request_schema(kind):
    fields = get_request_schema(EVALUATION_KINDS[kind].evaluation_type)().fields
    list_field = fields["questions" if kind == "trivia" else "cases"]
    accepted = {field.data_key or name for name, field in list_field.inner.schema.fields.items()}
    assert set(FIELDS_BY_KIND[kind]) == accepted - {"subject"}  # which a file gives as `category`


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,input,reference,human\n007,é,1.10,4.5"),
        ("a.CSV", "\ufeffID ;Input;Reference;Human\r\n007;é;1.10;4,5\r\n;;;\r\n"),
        (
            "a.csv",
            'sep=,\nExport of Monday\n\n,id, input,reference,human,by\n0,007, "é",1.10,4.5,x',
        ),
        ("a.tsv", "human\treference\tinput\tid\t\r4.5\t1.10\té\t007\t\r"),
        ("a.json", '{"cases": [{"id": "007", "input": "é", "reference": 1.10, "human": 4.5}]}'),
        (
            "a.jsonl",
            '\n{"id": "007", "input": "é", "reference": 1.10, "human": "4.5", "label": NaN}',
        ),
        ("a.yaml", "- {id: 007, input: é, reference: 1.10, human: 4.5, label: null}"),
    ],
)
def test_all_file_formats_load_the_same_case(read_rows, name, content):
    assert read_rows(name, content) == [
        {"id": "007", "input": "é", "reference": "1.10", "human": 4.5}
    ]


def test_random_text_round_trips_through_csv_and_jsonl(read_rows, tmp_path):
    rng = random.Random(0)
    pieces = [*",;|\t\n\"' \\#é字\x1b\u2028", "null", "yes", "1.10", "input", "output"]
    for delimiter in ",;\t" * 30:
        cases = [
            {key: "".join(rng.choices(pieces, k=4)).strip() or "x" for key in ("input", "output")}
            for _ in range(5)
        ]
        with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, ["input", "output"], delimiter=delimiter)
            table.writeheader()
            table.writerows(cases)
        assert read_rows("a.csv", None, quoted=True) == cases
        assert (
            read_rows("a.jsonl", "\n".join(json.dumps(c, ensure_ascii=False) for c in cases))
            == cases
        )


@pytest.mark.parametrize(
    ("columns", "cells", "contexts"),
    [
        ("contexts", '["a", "b"]', ["a", "b"]),
        ("contexts", "['a', \"it's\"]", ["a", "it's"]),
        ("context", "[1] A source.", ["[1] A source."]),
        ("contexts", '{"rows": 2}', ['{"rows": 2}']),
        ("Context 1\tContext 2\tContext 3", "a\t\tc", ["a", "c"]),
    ],
)
def test_lists_in_cells(read_rows, columns, cells, contexts):
    assert read_rows("a.tsv", f"input\t{columns}\nq\t{cells}") == [
        {"input": "q", "contexts": contexts}
    ]


def test_unquoted_tsv_keeps_literal_quotes(read_rows):
    assert read_rows("a.tsv", 'input\toutput\n"Hi" he said\tx')[0]["input"] == '"Hi" he said'


def test_empty_output_is_kept_only_without_model(read_rows):
    assert read_rows("a.csv", "input,output\nq,") == [{"input": "q", "output": ""}]
    assert read_rows("a.csv", "input,output\nq,", has_model=True) == [{"input": "q"}]


def test_columns_can_be_renamed_and_ignored(read_rows):
    columns = {"My Question": "input", "refrence": None}
    assert read_rows("a.csv", "my question,refrence\nq,r", columns=columns) == [{"input": "q"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "input,refrence\nq,r", "'refrence' meant to be `reference`"),
        ("a.csv", "prompt,answer\nq,r", "No column is named input"),
        ("a.csv", "input,Input\nq,r", "row 2: Two columns"),
        ("a.csv", "input,output\nq,r\nWell, well,r", "row 3: The header has 2 cells"),
        ("a.csv", 'input,output\nq,"r\nq,r', "row 2: A quoted text is not closed"),
        ("a.csv", "input,human\nq,1\nTotal,1", "row 3: 'Total' looks like"),
        ("a.csv", "input,contexts\nq,['a' ... 'b']", "row 2: `contexts` is not valid"),
        ("a.csv", b"input\ncaf\x81", "a.csv: Not UTF-8, UTF-16 or Windows-1252"),
        ("a.csv", "question,answer\nq,r", "the right answer, or the answer to score"),
        ("a.csv", "question,user_input\nq,r", "Both 'question' and 'user_input'"),
        ("a.csv", "input,target,choices\nq,A,x", "use `kind: trivia`"),
        ("a.csv", "input\n", "no rows"),
        ("a.jsonl", '{"input": "a"}\n\n{"input": "a", "input": "b"}', "a.jsonl:3: The key 'input'"),
        ("a.jsonl", '{"input": "a"}\n{"input": }', "a.jsonl:2: Not valid JSON"),
        ("a.json", '[{"input": "a"}, 5]', "entry 2: Give an object"),
        pytest.param("a.json", "[" * 100_000, "Nested too deeply", id="deep"),
        ("a.xlsx", "input", "Not a readable xlsx"),
        ("a.xls", "input", "Save it as"),
    ],
)
def test_invalid_file_error_includes_location(read_rows, name, content, message):
    with pytest.raises(InvalidRequest, match=message):
        read_rows(name, content)


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        (1 / 3, "0.0%", "33.3%"),
        (0.125, "0%", "13%"),
        (1234567.891, "#,##0.00", "1,234,567.89"),
        (-1200, "#,##0;(#,##0)", "(1,200)"),
        (-5, '"$"#,##0.00', "-$5.00"),
        (1200.5, r"#,##0.00\ [$€-407]", "1,200.50 €"),
        (0, '_("$"* #,##0_);_("$"* \\(#,##0\\);_("$"* "-"_);_(@_)', "$-"),
        (-0.001, "0.0", "0.0"),
        (0.5, "#.##", ".5"),
        (2500000, '0.0,," M"', "2.5 M"),
        (12345.678, "0.00E+00", "1.23E+04"),
        (1.75, "# ?/?", "1 3/4"),
        (5551234, "000-0000", "555-1234"),
        (0.1 + 0.2, "General", "0.3"),
        (4111111111111111, "@", "4111111111111111"),
    ],
)
def test_number_is_formatted_by_format_code(number, code, shown):
    assert format_cell_number(number, code) == shown


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (datetime(2024, 1, 2), "mm-dd-yy", "2024-01-02"),
        (datetime(2024, 1, 2), r"dd\/mm\/yyyy", "02/01/2024"),
        (datetime(2024, 1, 2, 15, 4), "[$-409]d mmm yy h:mm AM/PM;@", "2 Jan 24 3:04 PM"),
        (time(9, 30), "h:mm", "9:30"),
        (time(0, 5, 7), "mm:ss", "05:07"),
        (timedelta(hours=26, minutes=3), "[h]:mm", "26:03"),
    ],
)
def test_date_is_formatted_by_format_code(value, code, shown):
    assert format_cell_datetime(value, code) == shown


def test_workbook_rating_is_not_rounded(read_rows, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["output", "human"])
    workbook.active.append([2.5, 2.5])
    workbook.active["A2"].number_format = workbook.active["B2"].number_format = "0"
    workbook.save(tmp_path / "a.xlsx")
    assert read_rows("a.xlsx", None) == [{"output": "3", "human": 2.5}]


def test_unicode_encoding_is_never_misdetected(read_rows):
    rng = random.Random(0)
    pieces = ["Ã©", "é", "€", "\x07", "字", "😀", "Ж", "\u200b", "<>", "ß", "x" * 300]
    for _ in range(40):
        text = "a" + "".join(rng.choices(pieces, k=rng.randrange(1, 30)))
        for encoding in "utf-8", "utf-8-sig", "utf-16":
            assert read_rows("a.csv", f"input\n{text}".encode(encoding)) == [{"input": text}]


CALL = {"name": "find", "arguments": {"id": 7, "zip": "01234"}}
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "q"}]
TOOL_CALL_MESSAGE = {"role": "assistant", "content": None, "tool_calls": [CALL]}
FINAL_MESSAGE = {"role": "assistant", "content": "7"}
DIALOGUE = {
    "turns": [
        {"role": "user", "content": "q", "user_id": None},
        FINAL_MESSAGE | {"retrieval_context": ["a"]},
    ],
    "expected_outcome": "An answer.",
    "context": ["g"],
}
FULL_CASE = {
    "turns": ["1.10", "b"],
    "vars": {"limit": 3, "version": "1.10", "name": {"id": 7}},
    "reference": ["7", "seven"],
    "reference_contexts": ["gold"],
    "expected_tools": [CALL],
    "tool_results": {"find": {"value": 7}},
    "scores": {"value": 0.5},
    "output": [TOOL_CALL_MESSAGE, FINAL_MESSAGE],
}


def test_every_field_loads_from_every_format(read_rows, tmp_path):
    workbook = openpyxl.Workbook()
    with (tmp_path / "a.csv").open("w", newline="") as file:
        for row in list(FULL_CASE), [json.dumps(value) for value in FULL_CASE.values()]:
            csv.writer(file).writerow(row)
            workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    unquoted = json.dumps([FULL_CASE]).replace('"1.10"', "1.10").replace('"01234"', "01234")
    assert (
        read_rows("a.csv", None)
        == read_rows("a.xlsx", None)
        == read_rows("a.yaml", unquoted)
        == [FULL_CASE]
    )
    assert read_rows("a.jsonl", json.dumps(FULL_CASE)) == [FULL_CASE]
    objects = {"input": "q", "reference": {"id": 7, "name": True}}
    assert read_rows("a.jsonl", json.dumps(objects)) == [objects]


@pytest.mark.parametrize("cell", ["[1, 2]", "[claim]", "[]", '["a"] or b', '{"a": 1}'])
def test_list_like_reference_stays_a_string(read_rows, cell):
    assert read_rows("a.tsv", f"input\treference\nq\t{cell}")[0]["reference"] == cell


def test_extra_columns_fill_template_variables(read_rows):
    table = "Question,Language,tone,context,answer,by\nq,007,,c,r,me"
    variable_names = ["question", "language", "tone", "context"]
    values = {"question": "q", "language": "007", "tone": "", "context": "c"}
    cases = read_rows(
        "a.csv", table, has_model=True, variables=variable_names, columns={"answer": "reference"}
    )
    assert cases == [{"vars": values, "contexts": ["c"], "reference": "r"}]


def test_logged_chat_is_split_only_without_model(read_rows):
    history = [*CHAT, FINAL_MESSAGE, CHAT[1]]
    assert read_rows("a.jsonl", json.dumps({"messages": [*history, FINAL_MESSAGE]})) == [
        {"messages": history, "output": [FINAL_MESSAGE]}
    ]
    agent_messages = [TOOL_CALL_MESSAGE, {"role": "tool", "content": "7"}, FINAL_MESSAGE, CHAT[1]]
    log = json.dumps({"messages": [*CHAT, *agent_messages]})
    assert read_rows("a.jsonl", log) == [{"messages": CHAT, "output": agent_messages}]
    assert read_rows("a.jsonl", log, has_model=True) == [{"messages": [*CHAT, *agent_messages]}]


BASIC_CASE = {"input": "q", "reference": "r"}
RAG_CASE = {**BASIC_CASE, "output": "o", "contexts": ["a", "b"]}


@pytest.mark.parametrize(
    ("record", "has_model", "case"),
    [
        (
            {"user_input": "q", "response": "o", "retrieved_contexts": ["a", "b"], "reference": "r"}
            | {"reference_contexts": ["g"], "reference_context_ids": [1]},
            False,
            {**RAG_CASE, "reference_contexts": ["g"]},
        ),
        (
            {"question": "q", "answer": "o", "contexts": ["a", "b"], "ground_truth": "r"},
            True,
            RAG_CASE,
        ),
        (
            {"question": "q", "answer": "o", "contexts": ["a"]},
            False,
            {"input": "q", "output": "o", "contexts": ["a"]},
        ),
        (
            {"question": "q", "contexts": ["g"], "ground_truth": "r", "evolution_type": "simple"},
            True,
            {**BASIC_CASE, "reference_contexts": ["g"]},
        ),
        (
            {"user_input": [{"type": "human", "content": "q", "metadata": None}]}
            | {"reference_tool_calls": [{"name": "find", "args": CALL["arguments"]}]},
            True,
            {"messages": CHAT[1:], "expected_tools": [CALL]},
        ),
        (
            {"input": "q", "actual_output": "o", "expected_output": "r"}
            | {"retrieval_context": "a|b", "context": ["g|h"]},
            False,
            {**RAG_CASE, "reference_contexts": ["g|h"]},
        ),
        (
            {"input": "q", "expected_output": "r", "context": ["g"], "retrieval_context": None},
            True,
            {**BASIC_CASE, "reference_contexts": ["g"]},
        ),
        (
            {"input": "q", "actual_output": "7"}
            | {
                "tools_called": [
                    {"name": "find", "inputParameters": CALL["arguments"], "output": 1}
                ]
            },
            False,
            {"input": "q", "output": [TOOL_CALL_MESSAGE, FINAL_MESSAGE]},
        ),
        (DIALOGUE, True, {"turns": ["q"], "reference_contexts": ["g"]}),
        (
            DIALOGUE,
            False,
            {"messages": [{"role": "user", "content": "q"}], "output": [FINAL_MESSAGE]}
            | {"contexts": ["a"], "reference_contexts": ["g"]},
        ),
        ({"query": "q", "response": "o"}, False, {"input": "q", "output": "o"}),
        ({"input": CHAT, "ideal": ["r", 4]}, True, {"messages": CHAT, "reference": ["r", "4"]}),
        ({"input": "q", "target": "r", "metadata": {}}, True, BASIC_CASE),
        ({"question": "q", "answer": "r"}, True, BASIC_CASE),
    ],
)
def test_third_party_column_names_are_inferred(read_rows, record, has_model, case):
    assert read_rows("a.jsonl", json.dumps(record), has_model=has_model) == [case]


@pytest.mark.parametrize(
    ("name", "content", "answer"),
    [
        ("a.csv", "q,0,3,12,30,B", "B"),
        ("a.csv", "q;0;3;12;30;B;", "B"),
        ("a.csv", "question,B,A,C,D,E,answer\nq,3,0,12,30,,B", "B"),
        ("a.csv", "question,choice0,choice1,choice2,choice3,answer\nq,0,3,12,30,1", 1),
        ("a.csv", "question,choices,answer\nq,['0' '3' '12' '30'],12", "12"),
        ("a.csv", 'input,target,choices\nq,B,"0,3,12,30"', "B"),
        ("a.jsonl", '{"question": "q", "choices": [0, 3, 12, 30], "answer": 3}', 3),
    ],
)
def test_benchmark_multiple_choice_formats_are_loaded(read_rows, name, content, answer):
    question = {"question": "q", "choices": ["0", "3", "12", "30"], "answer": answer}
    assert read_rows(name, content, "trivia") == [question]


def test_ambiguous_numeric_answer_is_rejected(read_rows):
    with pytest.raises(InvalidRequest, match="an option's text or its index"):
        read_rows("a.csv", "question,A,B,C,answer\nq,1,2,3,2", "trivia")


def test_workbook_is_read_as_displayed(read_rows, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Cases")
    sheet.append(["input", "reference", "group"])
    formatted_values = [(8.0, "General"), (0.5, "0%"), (7, "000"), (1.1, "0.00"), (True, "General")]
    for value, number_format in [*formatted_values, (datetime(2024, 1, 2), "yyyy-mm-dd")]:
        sheet.append(["q", value, "g"])
        sheet.cell(sheet.max_row, 2).number_format = number_format
    sheet.merge_cells("C2:C7")
    workbook.save(tmp_path / "a.xlsx")
    assert read_rows("a.xlsx", None) == [
        {"input": "q", "reference": shown, "group": "g"}
        for shown in ["8", "50%", "007", "1.10", "TRUE", "2024-01-02"]
    ]

    for cell, message in ("#N/A", "row 3: .* error #N/A"), ("=A1", "row 3: .* no saved result"):
        sheet["B3"] = cell
        workbook.save(tmp_path / "a.xlsx")
        with pytest.raises(InvalidRequest, match=message):
            read_rows("a.xlsx", None)

    workbook.create_sheet("More").append(["input"])
    workbook["More"].append(["other"])
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InvalidRequest, match="Choose a `sheet` from: Cases, More"):
        read_rows("a.xlsx", None)
    assert read_rows("a.xlsx", None, sheet="More") == [{"input": "other"}]


def test_yaml_scalars_are_typed_by_field(read_suite):
    [entry] = read_suite("""
x-shared: &shared {kind: robustness, seed: 1}
evaluations:
  no:
    <<: *shared
    seed: 010
    labels: [yes, no, true, 1.10]
    cases: [{input: 12:30, reference: 2024-01-02, kwargs: [{value: 3}]}]
    gate: [{metric: flip_rate, max: 5e-2}]
    stop_early: True
""")
    assert (entry.name, entry.kind) == ("no", "robustness")
    assert entry.request == {
        "seed": 10,
        "labels": ["yes", "no", "true", "1.10"],
        "cases": [{"input": "12:30", "reference": "2024-01-02", "kwargs": [{"value": 3}]}],
        "gate": [{"metric": "flip_rate", "max": 0.05}],
        "stop_early": True,
    }


EXPONENTIAL_ALIASES = "x-0: &a0 [x]\n" + "".join(
    f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("evaluations:\n  a: {kind: x}\n  a: {kind: y}", "yaml:3: The key 'a' is given twice"),
        ("evaluation:\n  a: {}", "yaml:1: Unknown key"),
        ("evaluations:\n  a:\n\tkind: x", "yaml:3: .*not tabs"),
        ("evaluations:\n  a:\n    kind: cases\n    cases: lost.csv", "yaml:4: a: No file"),
        ("evaluations: !!python/object/apply:len [[]]", "The tag"),
        ("evaluations: &a {a: *a}", "No &a ends before"),
        pytest.param(EXPONENTIAL_ALIASES, "Aliases repeat", id="aliases"),
        pytest.param("[" * 100_000, "(?i)nest", id="deep"),
    ],
)
def test_invalid_suite_error_includes_line(read_suite, text, message):
    with pytest.raises(InvalidRequest, match=message):
        read_suite(text)


def test_models_expand_only_evaluations_that_use_a_model(read_suite):
    text = "evaluations: {quiz: {kind: trivia, models: [a, b]}, given: {kind: cases}}"

    def get_models(**options):
        return {
            evaluation.name: evaluation.request.get("model")
            for evaluation in read_suite(text, **options)
        }

    assert get_models() == {"quiz[a]": "a", "quiz[b]": "b", "given": None}
    assert get_models(models=["c"]) == {"quiz": "c", "given": None}


def test_pandas_float_index_and_nan_are_parsed(read_rows):
    [question] = read_rows("a.csv", "question,A,B,answer\nq,x,y,1.0", "trivia")
    assert question["answer"] == 1
    assert read_rows("a.csv", "output,human\no,nan") == [{"output": "o"}]


def test_unnamed_column_produces_note(tmp_path):
    (tmp_path / "a.csv").write_text("input,,output,\nq,lost,o,")
    Dataset(file := TextFile(tmp_path / "a.csv"), RequiredColumns())
    assert [note.partition(": ")[2] for note in file.notes] == [
        "Column 2 has no name, and is not used."
    ]
