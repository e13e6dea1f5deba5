"""A capture file contains no value that its key or its sentence marks as sensitive."""

import json
import random
import time

import pytest

from driftgauge.text.privacy.pii import mask_pii
from driftgauge.text.privacy.redaction import mask_json
from tests.monitoring.test_observations import POLITE, post_observations

SECRET = "hunter2x"


def build_tool_turns(arguments, result="ok"):
    call = {"id": "c1", "type": "function", "function": {"name": "login", "arguments": arguments}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
        {"role": "assistant", "content": "Done."},
    ]


def build_question_turns(question, answer):
    return [
        {"role": "assistant", "content": question},
        {"role": "user", "content": answer},
        {"role": "assistant", "content": f"I entered {answer}."},
    ]


KEYS = "api_key apiKey X-API-Key PASSWORD db.passwd newPassword2 client_secret refreshToken userPin"
ROWS = [
    *(({"vars": {key: SECRET}}, SECRET) for key in KEYS.split()),
    ({"vars": {"ssn": "078051121"}}, "078051121"),
    ({"vars": {"user": [{"customerSSN": 780511210}]}}, "780511210"),
    ({"vars": {"credentials": {"primary": [SECRET]}}}, SECRET),
    ({"vars": {"fields": [{"name": "password", "value": SECRET}]}}, SECRET),
    ({"vars": {"headers": [["Authorization", f"Bearer {SECRET}"]]}}, SECRET),
    ({"vars": {"state": json.dumps({"inner": json.dumps({"pwd": ["swordfish"]})})}}, "swordfish"),
    ({"vars": {"password": "swordfish"}, "output": "I tried swordfish."}, "swordfish"),
    ({"output": build_tool_turns(json.dumps({"password": "swordfish"}))}, "swordfish"),
    ({"output": build_tool_turns("{}", json.dumps({"access_token": SECRET}))}, SECRET),
    ({"output": build_tool_turns("{}", "Got {'password': 'open sesame', 'id': 1")}, "sesame"),
    ({"input": f"my password is {SECRET}", "output": f"Do not share {SECRET}."}, SECRET),
    ({"input": "My password is correct horse battery staple."}, "staple"),
    ({"input": f"The password for my work account is: {SECRET}"}, SECRET),
    ({"input": f"I changed my password to {SECRET} today"}, SECRET),
    ({"input": f"run login --password {SECRET}"}, SECRET),
    ({"input": f"GET /login?user=a&pwd={SECRET}&next=1"}, SECRET),
    ({"input": f"<password>{SECRET}</password>"}, SECRET),
    ({"input": f"**Password:** `{SECRET}`"}, SECRET),
    ({"input": "my PIN is 48 21 93"}, "21 93"),
    ({"input": "swordfish is my new password."}, "swordfish"),
    ({"input": "curl -u bob:swordfish localhost"}, "swordfish"),
    ({"output": build_question_turns("What is your password?", "swordfish")}, "swordfish"),
    ({"output": build_question_turns("Please enter your SSN.", "078 05 1121")}, "1121"),
]


def test_capture_masks_values_by_their_keys(serve, name, tmp_path):
    path = tmp_path / "failures.jsonl"
    app = serve(monitors={name: {"scorers": [POLITE], "capture": {"path": str(path)}}})
    leaked_lines = []
    for row, value in ROWS:
        post_observations(app, name, [{"input": "Hello", "output": "No.", **row}])
        if value in (line := path.read_text().splitlines()[-1]):
            leaked_lines.append(line)
    assert leaked_lines == []
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(cases) == len(ROWS)
    app.evaluate("cases", cases=cases, scorers=[{"type": "refusal"}])


@pytest.mark.parametrize(
    "value",
    [
        "Your password is incorrect. Reset your password to continue.",
        "The secret is patience, and the token is expired.",
        "Call my phone: it is broken. The compass: north.",
        {"max_tokens": 4096, "author": "Ann", "shipping": "fast", "has_password": True},
        {"properties": {"password": {"type": "string", "minLength": 8}}},
        '{ "city":  "Oslo" }',
        "What is my password? Run docker run -u 1000:1000 app.",
        build_question_turns("I have reset your password.", "Thanks!"),
        build_question_turns("Is it a phone or a laptop?", "laptop"),
    ],
)
def test_ordinary_values_are_unchanged(value):
    assert mask_json(value) == value


def test_a_password_is_masked_at_any_nesting():
    generator = random.Random(0)
    wrappers = [lambda v: [1, v], lambda v: {"data": v}, json.dumps]
    for _ in range(200):
        document = {generator.choice(KEYS.split()): SECRET}
        for wrap in generator.choices(wrappers, k=generator.randrange(7)):
            document = wrap(document)
        assert SECRET not in json.dumps(mask_json(document))


@pytest.mark.parametrize("unit", ["password is ", "pin:", 'token="', "password for a "])
def test_masking_time_is_bounded(unit):
    start_time = time.process_time()
    mask_pii(unit * (50_000 // len(unit)))
    assert time.process_time() - start_time < 3
