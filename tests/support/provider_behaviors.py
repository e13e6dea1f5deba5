"""Response functions for fake servers: random errors, rate limits and billing."""

import itertools
import random
import time

from tests.support.fake_openai import FakeReply

ERROR_REPLIES = [
    FakeReply(status=429),
    FakeReply(status=500),
    FakeReply(reset=True),
    FakeReply(delay=3600),
    FakeReply(raw=b'{"choices": [{"message": {"cont'),
]


def inject_errors(respond, error_rate, seed=0):
    """Wrap `respond` to return one of `ERROR_REPLIES` with probability `error_rate`."""
    rng = random.Random(seed)
    return lambda body: rng.choice(ERROR_REPLIES) if rng.random() < error_rate else respond(body)


def apply_rate_limit(respond, allow, headers=None):
    """Wrap `respond` to return 429 whenever `allow(now)` is false."""
    rejection = FakeReply(status=429, headers=headers or {})
    return lambda body: respond(body) if allow(time.monotonic()) else rejection


PRICE = {"input": 2.5, "output": 10}


def compute_bill_usd(input_tokens, output_tokens):
    return (input_tokens * PRICE["input"] + output_tokens * PRICE["output"]) / 1e6


class BillingProvider:
    """Generates replies of the given token `lengths`, up to `max_tokens`, and bills them."""

    def __init__(self, lengths, delays=(0,), honors_max_tokens=True, max_tokens_limit=10**9):
        self.lengths, self.delays = iter(lengths), itertools.cycle(delays)
        self.honors_max_tokens, self.max_tokens_limit = honors_max_tokens, max_tokens_limit
        self.billed_usd, self.length_by_prompt = 0.0, {}

    def __call__(self, body):
        max_tokens = (body.get("max_tokens") if self.honors_max_tokens else None) or 10**9
        if self.max_tokens_limit < max_tokens < 10**9:
            return FakeReply(
                status=400, error={"message": f"max_tokens is too large: {max_tokens}."}
            )
        prompt = body["messages"][-1]["content"]
        if prompt not in self.length_by_prompt:
            self.length_by_prompt[prompt] = next(self.lengths)
        output_tokens = min(max_tokens, self.length_by_prompt[prompt])
        self.billed_usd += compute_bill_usd(20, output_tokens)
        finish = "stop" if output_tokens == self.length_by_prompt[prompt] else "length"
        return FakeReply("yes", finish=finish, usage=(20, output_tokens), delay=next(self.delays))
