"""An evaluation for a model that echoes its prompt, and helpers to interrupt it."""

import asyncio

from tests.support.fake_openai import get_prompt
from tests.support.servers import wait_until

ECHO_CASES = [{"id": f"c{n}", "input": f"say {n}", "reference": f"say {n}"} for n in range(40)]
ECHO_EVALUATION = {
    "kind": "cases",
    "model": "echo",
    "cases": ECHO_CASES,
    "scorers": [{"type": "exact"}],
}


def stall_after(model, calls):
    """Make `model` hang on each request after the first `calls`."""

    async def respond(body):
        if model.calls > calls:
            await asyncio.sleep(120)
        return get_prompt(body)

    model.respond = respond


def wait_for_items(journal, count):
    wait_until(lambda: journal.exists() and journal.read_text().count('"event":"item"') == count)
