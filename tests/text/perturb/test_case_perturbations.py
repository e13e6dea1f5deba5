"""Invariants of the keyboard, format, name and passage perturbations."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgauge.text.perturb.editable_spans import ProtectedPhrases
from driftgauge.text.perturb.formats import sample_distinct_formats
from driftgauge.text.perturb.names import load_given_names, sample_name_swaps
from driftgauge.text.perturb.passages import sample_contexts_with_distractor, sample_passage_orders
from driftgauge.text.perturb.spelling import get_adjacent_keys
from driftgauge.text.template import find_placeholder_names, render_template

DETERMINISTIC_SETTINGS = settings(derandomize=True, deadline=None, max_examples=40)
CODE_BLOCK = "```\nKey: value\n\n- kept\n```"
LINES = [
    *(
        "Question: {input}",
        "Answer:",
        "# Your task",
        "- be brief",
        "1. Read {contexts}.",
        "b) Straße",
    ),
    *(
        "Größe: {{size}}",
        "See https://a.example/x: it helps.",
        '{"Name": "{name}"}',
        "",
        CODE_BLOCK,
    ),
]
SEEDS = st.integers(0, 1000)


@pytest.mark.parametrize(
    ("text", "keyboard", "some", "never"),
    [
        ("да", None, {"ла", "дп"}, "qd"),
        ("ΓΑ", None, {"ΦΑ", "ΓΣ"}, "γσ"),
        ("zu", "qwertz", {"tu", "zz"}, "xy"),
        ("am", "azerty", {"zm", "aù"}, "sn"),
    ],
)
def test_typo_uses_adjacent_key_of_script_layout(serve, text, keyboard, some, never):
    request = {"texts": [text], "kinds": ["typo"], "variants_per_word": 50}
    reply = serve().post_expecting(
        "/v1/perturb", request | ({"keyboard": keyboard} if keyboard else {})
    )
    variants = {variant["text"] for variant in reply["results"][0]["variants"]}
    assert some <= variants and not set(never) & set("".join(variants)) and text not in variants


@pytest.mark.parametrize("keyboard", ["qwerty", "qwertz", "azerty", "jcuken", "greek"])
def test_key_adjacency_is_symmetric(keyboard):
    adjacent_keys = get_adjacent_keys(keyboard)
    letters = [key for key in adjacent_keys if key.islower()]
    assert all(
        key in adjacent_keys[other]
        for key in letters
        for other in adjacent_keys[key]
        if other.isalpha()
    )


@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=8), SEEDS)
@DETERMINISTIC_SETTINGS
def test_format_preserves_words_placeholders_code_and_data(lines, seed):
    template, data = "\n".join(lines), "Note: a\n\n1. b\n# c"
    texts = [
        template_format.apply(template)
        for template_format in sample_distinct_formats(template, 6, seed)
    ]
    assert len({template, *texts}) == len(texts) + 1
    for text in texts:
        assert re.findall(r"\w+", text.lower()) == re.findall(r"\w+", template.lower())
        assert find_placeholder_names(text) == find_placeholder_names(template)
        for fragment in (CODE_BLOCK, "https://a.example/x: it", '{"Name": "{name}"}'):
            assert text.count(fragment) == template.count(fragment)
        assert render_template(text, {"input": data}).count(data) == template.count("{input}")


@given(st.lists(st.sampled_from(sorted(load_given_names())), min_size=1, max_size=5), SEEDS)
@DETERMINISTIC_SETTINGS
def test_name_swap_is_injective_and_preserves_sex(names, seed):
    text, given_names = (
        " met ".join(names) + f". Ask {names[0].upper()}'s friend.",
        load_given_names(),
    )
    swaps = sample_name_swaps([text], ProtectedPhrases([]), 5, random.Random(seed))
    assert len({text, *(swap.apply(text) for swap in swaps)}) == 6
    for swap in swaps:
        assert len({*swap.names.values()} - {*names}) == len({*names})
        assert all(given_names[old].sex == given_names[new].sex for old, new in swap.names.items())
        new = [swap.names[name] for name in names]
        assert swap.apply(text) == " met ".join(new) + f". Ask {new[0].upper()}'s friend."


def test_does_not_swap_locations_addresses_or_protected_names():
    text = "Anna wrote to Anna@mail.example from St. John about Albert Einstein and Henry Ford."
    [swap] = sample_name_swaps([text], ProtectedPhrases(["Henry Ford"]), 1, random.Random(0))
    assert swap.apply(text) == swap.names["Anna"] + text.removeprefix("Anna")


@given(st.lists(st.sampled_from("abcde"), max_size=5), st.booleans(), SEEDS)
@DETERMINISTIC_SETTINGS
def test_orders_and_distractors_differ_from_original(contexts, has_needed_passage, seed):
    rng, needed = random.Random(seed), contexts[0] if has_needed_passage and contexts else None
    orders = sample_passage_orders(contexts, needed, 5, rng)
    assert len({tuple(contexts), *map(tuple, orders)}) == len(orders) + 1
    assert all(sorted(order) == sorted(contexts) for order in orders)
    assert bool(orders) == (len({*contexts}) > 1)
    for extended in sample_contexts_with_distractor(
        contexts, ["answer"], [*"abcdefg", "the Answer"], 5, rng
    ):
        [added] = {*extended} - {*contexts}
        assert [
            passage for passage in extended if passage != added
        ] == contexts and added != "the Answer"
