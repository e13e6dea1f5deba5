"""The fake models that produced the saved reports. Their replies must never change.

A model's URL is part of its identity, so the server uses the original port. A file lock serializes
test runs on one machine that need that port.
"""

import fcntl
import json
import random
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.fake_openai import FakeOpenAI, FakeReply, get_prompt
from tests.support.iec_models import LoadLimitedModel
from tests.support.judge_replays import extract_tagged_text
from tests.support.trivia_questions import reply_75_percent_correct

PORT = 28417
CAPITALS = {"Peru": "Lima", "Norway": "Oslo", "Kenya": "Nairobi", "Chile": "Santiago"}


def describe_capital(question):
    """Return the capital of the country in `question`. The answer for Chile is wrong."""
    country = next((name for name in CAPITALS if name in question), None)
    city = "Valparaiso" if country == "Chile" else CAPITALS.get(country)
    return f"The capital of {country} is {city}." if country else "I do not know."


def summarize_prompt(body):
    words, rng = get_prompt(body).split(), random.Random(get_prompt(body))
    return " ".join(word for word in words if rng.random() < 0.9)


def classify_sentiment(body):
    return "positive" if re.search("wonderful|Beautiful", get_prompt(body)) else "negative"


def reply_as_judge(body):
    prompt, output, context = (
        get_prompt(body),
        extract_tagged_text("output", body),
        extract_tagged_text("context", body),
    )
    if claims := extract_tagged_text("claims", body):
        support_flags = (line.split(" ", 1)[1] in context for line in claims.split("\n"))
        reply = {
            "verdicts": [
                {"verdict": "yes" if is_supported else "no"} for is_supported in support_flags
            ]
        }
    elif first := extract_tagged_text("output_A", body):
        longer = len(first) > len(extract_tagged_text("output_B", body))
        reply = {"reason": "It says more.", "winner": "A" if longer else "B"}
    elif '"steps"' in prompt:
        reply = {"steps": ["Read the output.", "Check the city."]}
    elif '"claims"' in prompt:
        reply = {"claims": [] if "not know" in output else [output]}
    elif '"questions"' in prompt:
        reply = {"questions": [f"What is {output[:22]}?"], "evasive": False}
    elif '"sentences"' in prompt:
        reply = {"sentences": [context.split("\n")[0]]}
    else:
        reply = {"score": len(output) % 5 + 1, "reason": "It reads well."}
    return json.dumps(reply)


MODELS = {
    "quiz": reply_75_percent_correct,
    "first": lambda body: "A",
    "rules": lambda body: LoadLimitedModel(half=4)(get_prompt(body)),
    "brief": summarize_prompt,
    "sentiment": classify_sentiment,
    "atlas": lambda body: describe_capital(get_prompt(body)),
    "judge": reply_as_judge,
}


def dispatch_request(body):
    if "question" not in body:
        return MODELS[body["model"]](body)
    sources = [f"The capital of {country} is {city}." for country, city in CAPITALS.items()]
    return FakeReply(
        raw={"answer": describe_capital(body["question"]), "sources": sources, "build": "7"}
    )


@contextmanager
def serve_released_models():
    with Path(tempfile.gettempdir(), f"driftgauge-test-{PORT}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with FakeOpenAI(dispatch_request, port=PORT) as server:
            yield server
