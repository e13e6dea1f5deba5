"""Real reports of every evaluation kind, produced with fake models."""

import json
import random
import re

from tests.support import weak_models
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.trivia_questions import build_sum_questions, reply_75_percent_correct

MARKUP_TEXT = (
    '<img src=x onerror="document.title=1"></script> a|b `c` [x](http://x) \x00\x1b[2J\n# ]]> $x$'
)
JUDGED_REPORT_NAME = MARKUP_TEXT[:60]
REVIEWS = [
    "The acting was wonderful and the story kept me watching until the final scene.",
    "A slow, muddled film that wastes its excellent cast on a foolish plot.",
    "Beautiful music cannot rescue the tedious second half of this picture.",
]

POLICIES = {
    "refunds": ("Can I still return order {n}?", "30 days", "you can return it within {}."),
    "shipping": ("When will order {n} arrive?", "3 working days", "it should reach you in {}."),
    "billing": ("Where is the invoice for order {n}?", "Account page", "it is on your {}."),
}
LONG_PREAMBLE = "Our terms apply to every order. " * 90


def build_support_cases(broken=False):
    """Return 300 support cases. If `broken`, 60 refund and 20 shipping outputs are wrong."""
    cases = []
    for n in range(300):
        group = [*POLICIES][n % 3]
        question, fact, answer = POLICIES[group]
        is_wrong = broken and n < {"refunds": 180, "shipping": 60, "billing": 0}[group]
        sentence = answer.format(fact.replace("30", "14").replace("3 ", "9 ") if is_wrong else fact)
        opening = "Unfortunately our policy says" if is_wrong else "Thanks for getting in touch:"
        cases.append(
            {
                "id": f"order-{1000 + n}",
                "group": group,
                "input": question.format(n=1000 + n),
                "reference": fact,
                "contexts": [f"Policy on {group}: {answer.format(fact)}"],
                "output": f"{LONG_PREAMBLE}In short, {sentence}"
                if n == 33
                else f"{opening} {sentence}",
            }
        )
    return cases


SUPPORT_SCORERS = [
    {"type": "contains", "name": "correct"},
    {"type": "length", "name": "words", "unit": "words"},
]
SUPPORT_GATE = [
    {"metric": "correct", "max_regression": 0.03},
    {"metric": "correct", "group": "shipping", "min": 0.9},
    {"metric": "words", "max": 12},
]
TICKETS = [  # (true label, output)
    *[("refunds", "refunds")] * 6,
    *[("refunds", "billing")] * 3,
    *[("shipping", "shipping")] * 8,
    *[("billing", "billing")] * 5,
    ("billing", "No idea."),
]
AGENT_CASE = {
    "id": "agent",
    "messages": [
        {"role": "system", "content": "You book trains."},
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": "Where to?"},
        {"role": "user", "content": "Oslo, on Friday."},
    ],
    "output": [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [
                {"id": "1", "function": {"name": "trains", "arguments": '{"to": "Oslo"}'}}
            ],
        },
        {"role": "tool", "tool_call_id": "1", "content": '["08:25", "12:25"]'},
        {"role": "assistant", "content": "Answer 3: trains leave at 08:25 and 12:25."},
    ],
    "contexts": ["Trains to Oslo leave twice a day."],
    "reference": "08:25 or 12:25",
}


def reply_as_rewriter(body):
    """Apply IEC rules, with an accuracy that falls as the rule count grows."""
    prompt, rng = get_prompt(body), random.Random(body["seed"])
    rules = dict(re.findall(r"^(\w+) -> (\w+)$", prompt, re.MULTILINE))
    skill = 1 / (1 + (len(rules) / 12) ** 2)
    text = prompt.partition("TEXT\n")[2]
    return re.sub(r"\w+", lambda w: rules.get(w[0], w[0]) if rng.random() < skill else w[0], text)


def reply_as_summariser(body):
    words, rng = get_prompt(body).split(), random.Random(get_prompt(body))
    return " ".join(word for word in words if rng.random() < 0.9)


def reply_as_judge(body):
    rng = random.Random(body["seed"])
    if "output_A" in get_prompt(body):
        return json.dumps({"reason": "It is clearer.", "winner": rng.choice("AAB")})
    quality = int(re.search(r"Answer (\d+)", get_prompt(body))[1]) % 5 + 1
    return json.dumps({"score": max(1, quality - rng.randrange(2)), "reason": "It reads well."})


def make_assistant(skill):
    """Return a model for the support cases that is more accurate if given the policy."""

    def respond(body):
        prompt = get_prompt(body)
        n = int(re.search(r"order (\d+)", prompt)[1]) - 1000
        _, fact, template = [*POLICIES.values()][n % 3]
        is_correct = random.Random(n).random() < skill + 0.3 * ("Policy" in prompt)
        text = (
            f"Thanks for asking: {template.format(fact)}"
            if is_correct
            else "Please contact support."
        )
        return FakeReply(text, usage=(3 * len(prompt.split()), 20))

    return respond


TEMPLATES = {
    "bare": "Answer the customer.\n\n{input}",
    "grounded": "Answer the customer from this policy only.\n\n{contexts}\n\n{input}",
}


def build_sample_reports(serve, fake):
    """Return the running service and a report of every kind, by name."""
    models = {
        "quiz": reply_75_percent_correct,
        "worse": "A",
        "rules": reply_as_rewriter,
        "brief": reply_as_summariser,
    }
    weak_model = weak_models.WeakModel("context_order", 0, noise=0, harm=100)
    models["weak"] = lambda body: weak_model(get_prompt(body))
    fakes = {name: fake(answer) for name, answer in {**models, "judge": reply_as_judge}.items()}
    for name, skill, price in ("large", 0.62, 5), ("small", 0.61, 0.4):
        fakes[name] = fake(make_assistant(skill)).build_config(
            price={"input": price, "output": 4 * price}
        )
    app = serve(models=fakes, embedders={"words": fakes["judge"].build_config()})
    iec = {"model": "rules", "template": "{rules}\nTEXT\n{text}"}
    answers = [
        {"input": f"Question {n}?", "output": f"Answer {n}. {MARKUP_TEXT}", "human": n % 5 + 1}
        for n in range(30)
    ]
    baseline = app.evaluate("trivia", model="quiz", questions=build_sum_questions(100))
    gate = [
        {"metric": "accuracy", "max_regression": 0.03},
        {"metric": "unanswered_rate", "max": 0.1},
    ]
    support_baseline = app.evaluate("cases", cases=build_support_cases(), scorers=SUPPORT_SCORERS)
    return app, {
        "support": app.evaluate(
            "cases",
            cases=build_support_cases(broken=True),
            scorers=SUPPORT_SCORERS,
            baseline=support_baseline,
            gate=SUPPORT_GATE,
        ),
        "prompts": app.evaluate(
            "experiment",
            models=["large", "small"],
            templates=TEMPLATES,
            cases=build_support_cases()[:100],
            outputs="replace",
            scorers=SUPPORT_SCORERS[:1],
            stop_early=True,
            order_seed=0,
        ),
        "triage": app.evaluate(
            "cases",
            cases=[
                {"input": f"Ticket {n}", "label": label, "output": predicted}
                for n, (label, predicted) in enumerate(TICKETS)
            ],
            scorers=[{"type": "classification", "labels": [*POLICIES]}],
            gate=[{"metric": "classification_recall_refunds", "min": 0.9}],
        ),
        "quiz": app.evaluate(
            "trivia",
            model="worse",
            questions=build_sum_questions(100),
            baseline=baseline,
            gate=gate,
        ),
        "summaries": app.evaluate(
            "robustness",
            model="brief",
            embedder="words",
            templates={"plain": "{input}", "polite": "Please shorten: {input}"},
            cases=[
                {"input": text, "group": "films"}
                for text in [*REVIEWS, MARKUP_TEXT + " some words"]
            ],
        ),
        "passages": app.evaluate(
            "robustness",
            model="weak",
            template=weak_models.TEMPLATE,
            cases=[*map(weak_models.build_case, range(6))],
            labels=weak_models.LABELS,
            metrics=[],
            kinds=["name", "context_order", "format"],
            gate=[{"metric": "excess_flip_rate", "max": 0.01}],
        ),
        "load": app.evaluate(
            "iec",
            **iec,
            points=[{"distinct_words": 2 * m, "repeats": 5, "rules": m} for m in (2, 4, 8, 16, 32)],
            samples=6,
        ),
        "capacity": app.evaluate("iec-capacity", **iec, path="stress"),
        JUDGED_REPORT_NAME: app.evaluate(
            "cases",
            judge="judge",
            cases=[*answers, AGENT_CASE],
            scorers=[
                {"type": "g_eval", "name": "helpful", "criteria": "Helpful.", "steps": ["Read."]}
            ],
            gate=[{"metric": "helpful", "min": 4}],
        ),
        "duel": app.evaluate(
            "pairwise",
            judge="judge",
            cases=[
                {"input": f"Q{n}", "a": "Short.", "b": "A longer one.", "human": "ab"[n % 2]}
                for n in range(20)
            ],
        ),
    }
