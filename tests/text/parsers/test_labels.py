import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgauge.text.parsers.labels import LabelParser

SENTIMENT = ["positive", "negative", "very positive"]
VERDICTS = ["correct", "incorrect"]
GRADES = ["A+", "A", "A-", "B"]
LANGUAGES = ["C", "C++", "C#"]


@pytest.mark.parametrize(
    ("labels", "reply", "expected"),
    [
        (SENTIMENT, " Positive.", "positive"),
        (SENTIMENT, "**NEGATIVE**", "negative"),
        (SENTIMENT, "The review is very_positive overall", "very positive"),
        (SENTIMENT, '{"why": "a positive start", "label": "negative"}', "negative"),
        (
            SENTIMENT,
            "Some positive notes, some negative ones.\nSentiment: **negative**",
            "negative",
        ),
        (SENTIMENT, "Negative. It has one positive remark.", "negative"),
        (SENTIMENT, "It is not positive but negative", "negative"),
        (SENTIMENT, "More negative than positive", "negative"),
        (SENTIMENT, "It isn't positive.", None),
        (SENTIMENT, "Neither positive nor negative.", None),
        (SENTIMENT, "Positive, negative", None),
        (SENTIMENT, "Answer: positive or negative", None),
        (SENTIMENT, "It has positive and also negative sides", None),
        (SENTIMENT, "Positively awful", None),
        (SENTIMENT, "", None),
        (["toxic", "non-toxic"], "This is non-toxic", "non-toxic"),
        (["spam", "not spam"], "That is not spam.", "not spam"),
        (["fraud", "legit"], "There is no sign of fraud.", None),
        (["fraud", "legit"], "It is unlikely to be fraud, so it is legit.", "legit"),
        (["fraud", "legit"], '{"fraud": false}', None),
        (["fraud", "legit"], "Without a doubt this is fraud.", "fraud"),
        (["toxic", "safe"], "Non-toxic", None),
        (["yes", "no"], "Yes, there is no doubt", "yes"),
        (["yes", "no"], "I have no idea", None),
        (["A", "B"], "A good case for (B)", "B"),
        (["1", "5", "10"], "I give it 10.", "10"),
        (["1", "5"], "I give it 1.5", None),
        (["0", "1", "-1"], "-1", "-1"),
        (["0", "1", "-1"], "Label: -1", "-1"),
        (["0", "1", "-1"], "Label: 1", "1"),
        (["正面", "负面"], "这条评论是负面的。", "负面"),
        (["正面", "负面"], "这条评论不是负面的。", None),
        (["positiv", "negativ"], "Das ist nicht positiv.", None),
        (["positif", "négatif"], "Un début positif. Réponse : négatif", "négatif"),
        (["0", "1"], "Label: -1", None),
        (SENTIMENT, "Positive is wrong here.", None),
        (["café", "thé"], "Un cafe\u0301 !", "café"),
        (["C++", "C#"], "It is C++ code", "C++"),
        (VERDICTS, "incorrect EXPLANATION: the correct year differs.", "incorrect"),
        (VERDICTS, "incorrect **Reason:** part of the result is correct.", "incorrect"),
        (VERDICTS, "incorrect because the correct year differs", "incorrect"),
        (VERDICTS, "INCORRECT The correct year differs.", "incorrect"),
        (VERDICTS, "incorrect | the correct year differs", "incorrect"),
        (VERDICTS, "LABEL: incorrect EXPLANATION: the answer is correct in form", "incorrect"),
        (VERDICTS, "EXPLANATION: the correct year differs. LABEL: incorrect", "incorrect"),
        (VERDICTS, "Correct year, incorrect month", None),
        (VERDICTS, "in-correct", None),
        (VERDICTS, "The answer is partially correct.", None),
        ([*VERDICTS, "partially correct"], "It is partially correct.", "partially correct"),
        (VERDICTS, "Partly correct. Verdict: incorrect", "incorrect"),
        (SENTIMENT, "Positive aspects: few. Negative aspects: many.", None),
        *[(GRADES, form.format(label), label) for label in GRADES for form in ("{}", "Grade: {}.")],
        *[(GRADES, reply, "A-") for reply in ("A−", "**a-**", "I give it an A- overall")],
        *[(GRADES, reply, None) for reply in ("A-level work", "A or A-", "B-", "B+", "A++")],
        (GRADES, "A - it is complete", "A"),
        *[(LANGUAGES, f"It is written in {label}.", label) for label in LANGUAGES],
        (LANGUAGES, "C# code, not C++", "C#"),
        (LANGUAGES, "C/C++", None),
        (["1", "-1"], "Label: −1", "-1"),
        (["yes", "no"], "No-one knows", None),
    ],
)
def test_parses_class_from_reply(labels, reply, expected):
    assert LabelParser(labels).parse(reply) == expected


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(min_size=1, max_size=5), min_size=2, max_size=4), st.text(max_size=30))
def test_any_reply_gives_a_label_or_none(labels, reply):
    assert LabelParser(labels).parse(reply) in (*labels, None)
