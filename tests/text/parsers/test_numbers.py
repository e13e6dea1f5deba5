import random
from fractions import Fraction

import pytest

from driftgauge.text.parsers.numbers import (
    NumberAwareText,
    parse_final_number,
    parse_reference_number,
)

TEXTS_BY_VALUE = {
    18: [
        *["18", "It is $18.00.", "9 * 2 = 18\n#### 18", r"So \boxed{18}. That took 3 steps."],
        *["The answer is 18, after 3 steps.", "The answer is 9 * 2 = 18.", "18 eggs (9 a day)."],
        *["She makes **$18** in 1 day.", "It is 18 m^2.", "18 m² of CO2", "It is 18 [1].", "１８"],
        *["答案是18个。", "Antwort: 18 Eier in 2 Tagen", "It is 18, not 20.", "١٨", "20-2=18"],
        *['{"answer": 18, "confidence": 0.9}', r"\boxed{x = 18 \text{ cm}}", "<answer>18</answer>"],
        *[r"\boxed{18^\circ}", "The answer to part 1 is 18", "It grew from 5 to 18."],
        "#### 1. Add\nIt is 18.",
    ],
    -7: ["-7", "It is −7.", "-$7", "$-7", "x = -7", "是-7", "It is negative 7"],
    1234567: ["1,234,567", "1.234.567", "1 234 567", "12,34,567", "1'234'567", "1{,}234{,}567"],
    "1234.5": ["$1,234.50", "1.234,50 €", "1\u202f234,5", "1.2345e3", r"1.2345 \times 10^{3}"],
    "1/2": [
        "1/2",
        "½",
        r"\boxed{\frac{1}{2}}",
        r"\boxed{\frac12}",
        r"\tfrac 1{2}",
        "1/2 or 0.5",
        ".5",
        "0,5",
        "5 × 10⁻¹",
    ],
    "-3/2": ["-1 1/2", r"-\dfrac{3}{2}", "-1½", r"-1\frac{1}{2}"],
    1500000: ["1.5 million", "150万", "1百50万", "150만 원"],
    12000: [
        "合計は1万2000円です。",
        "1万2千",
        "１万２０００円",
        "1万2,000円",
        "1.2万",
        "1만 2000원",
    ],
    125000300: ["1億2千500万300円", "1亿2500万零300"],
    9: [
        *[r"So \boxed{9}. I used \boxed{} as asked.", r"\boxed{9}, in \boxed{...} as asked"],
        *[r"$\boxed 9$ after 3 steps.", r"\boxed9", r"\fbox{9} in 3 steps", r"\boxed{9\text{m}}"],
        *[r"\boxed{4}. Wait, that is wrong: \boxed{9}", r"\boxed{9}, not \boxed{4}"],
        *[r"\boxed{9} or \boxed{9.0}", r"<answer>\boxed{9}</answer>", r"\boxed{\$9}"],
        *["Total: __9__", "Total: _9_", "__9__ in 3 days", "9m", "$9/h", "9 km/h", "9千克"],
        *["9 - a good result", "* 9", "It is *9*", "A 9-year-old", "Then x = 9.", "f(2) = 9"],
        *["4 + 5 = 9. Probably the answer is 9.", "With 3 oranges the answer is 9."],
        *["The answer is 9, and 3 are left.", "In 2020, 9 were sold.", "Half is 4.5, so 9."],
        *['{"answer": "9", "steps": 3}', "The answer is 9 (3 a day)", "It is about ~9", "(9)"],
        *[r"\boxed{x \approx 9}", r"\boxed{\textbf{(B) }9}", "It is 9x faster.", "It is 9.0x."],
    ],
    None: [
        "",
        "No idea.",
        "18 or 20",
        "It is between 17 and 18.",
        "The answer is 18-20.",
        r"\boxed{2\sqrt{3}}",
        "1/0",
        "2^10",
        "3:30",
        *[r"\boxed{n+1}", r"\boxed{2n}", r"\boxed{2m}", r"\boxed{5!}", r"\boxed{x > 3}"],
        *[r"\boxed{\frac{\sqrt{2}}{2}}", r"\frac{\sqrt{2}}{2}", r"\frac{x}{2}", r"\boxed{\sin 2}"],
        *["n+1", "1 - p", "2x", "n/2", "sqrt(2)", "2 pi", "log 2", "e^{2x}", "3 + 4", "2(n+1)"],
        *["The answer is 2n + 1.", "After 3 steps, the answer is n.", r"\boxed{(1, 2)}"],
        *["(1, 2)", "[1,2]", "[1,2,3]", "The answer is (1, 2).", r"\boxed{x = 4, y = 9}"],
        *[r"Either \boxed{4} or \boxed{9}.", r"\boxed{4}, \boxed{9}", r"4 or \boxed{9}"],
        *[r"It could be \boxed{4}. Or the answer is \boxed{9}.", r"\boxed{9} or maybe 4"],
        *["<answer>4</answer><answer>9</answer>", "x = 4 or x = 9", "4 eggs or 9 eggs"],
        *["The answer is 4, or possibly 9.", "The roots are 4 and 9.", "**4** or 9", "4か9"],
        *["The answer is 4 or the answer is 9.", "It is 4 eggs. Or maybe the final answer is 9."],
        *["The answer is x = 4 or x = 9.", r"3 steps give \boxed{12", "1万2"],
        *[r"\boxed{2ab}", "2ⁿ", "2**10", "$5-$7", "1 million 200 thousand", r"\boxed{\pm 3}"],
        *['{"steps": "Add 3", "answer": null}', '{"steps": "Add 3", "answer": "No limit."}'],
    ],
}


@pytest.mark.parametrize(
    ("text", "value"), [(t, v) for v, ts in TEXTS_BY_VALUE.items() for t in ts]
)
def test_parses_final_number(text, value):
    quantity = parse_final_number(text)
    assert (quantity and quantity.value) == (value and Fraction(value))


@pytest.mark.parametrize(
    ("value", "matching", "non_matching"),
    [
        ("18", ["18.", "$18.00", "180 or 18", "10-18", "1,18,3", "是18个", "18.03.2024"], ["180"]),
        ("18", ["(18)", "18%", "18th", "- 18"], ["118", "1.18", "18.5", "18,000", "-18", ".18"]),
        ("2", ["1, 2, 3", "[1,2,3]"], ["1/2", "2,5", "−2", "2e5", "2 000", "2.05"]),
        ("$18", ["$18 each"], ["$180"]),
        ("5 kg", ["5 kg"], ["15 kg", "2.5 kg"]),
        ("-7", ["x = -7."], ["-70", "7"]),
        ("sk-12", ["sk-12345"], ["sk-1"]),
    ],
)
def test_number_does_not_match_inside_another_number(value, matching, non_matching):
    assert [text for text in matching + non_matching if value in NumberAwareText(text)] == matching


def test_factorial_reference_is_not_a_number():
    assert parse_reference_number("5!") is None
    assert parse_reference_number("It is 5!").value == 5


def test_random_texts_do_not_raise():
    fragments = [*"0123456789.,,-/ e^%$½²٣'\n", "000", r"\frac{", "}{", "}", r"\boxed{", "answer: "]
    fragments += [*"万千億_*=x([", " or ", r"\boxed ", r"\frac", "<answer>", "</answer>"]
    rng = random.Random(0)
    for _ in range(5000):
        text = "".join(rng.choices(fragments, k=rng.randrange(1, 14)))
        quantity = parse_final_number(text)
        assert quantity is None or isinstance(quantity.value, Fraction)
        assert parse_reference_number(text) in (None, quantity)
        assert text in NumberAwareText(text)
