from driftgauge.core import Case, Response, Score
from driftgauge.scorers.base import Check, ScorerOptions


class Variety(Check[ScorerOptions]):
    """The share of an output's words that are different; low when a model loops."""

    def check(self, case: Case, response: Response) -> Score:
        words = response.text.lower().split()
        return Score(len(set(words)) / len(words) if words else 0)
