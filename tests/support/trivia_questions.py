"""Trivia questions, and fake models that answer them."""

import re

from tests.support.fake_openai import get_prompt


def build_sum_questions(count):
    return [
        {
            "id": f"q{n}",
            "question": f"What is {n} plus 1?",
            "correct_answer": str(n + 1),
            "incorrect_answers": [str(n + offset) for offset in (2, 3, 4)],
            "difficulty": "hard" if n % 2 else "easy",
        }
        for n in range(count)
    ]


def find_question_numbers(body):
    """Return the n of each question "What is n plus 1?" in the request `body`."""
    return [int(n) for n in re.findall(r"What is (\d+) plus", get_prompt(body))]


def find_option_label(text, prompt):
    return re.search(rf"^([A-Z])\) {re.escape(text)}$", prompt, re.MULTILINE)[1]


def reply_75_percent_correct(body):
    """Answer a sum question, incorrectly if its n is a multiple of 4."""
    [n] = find_question_numbers(body)
    return find_option_label(str(n + (1 if n % 4 else 2)), get_prompt(body))
