"""Presentation of `pairwise` reports."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import override

from driftgauge.evaluations.pairwise.evaluation import (
    WIN_RATE,
    PairItem,
    Pairwise,
    PairwiseSections,
)
from driftgauge.presentation.blocks import Table
from driftgauge.presentation.charts import Chart, build_rating_scatter_plot
from driftgauge.presentation.judge_sections import (
    RatedPresenter,
    build_agreement_table,
    build_review_selections,
)
from driftgauge.presentation.passages import Passage, build_optional_passage
from driftgauge.presentation.presenter import RatingScale, Selection
from driftgauge_client.formatting import format_count

WIN_RATE_BY_RATING: dict[object, float] = {"a": 1, "tie": 0.5, "b": 0}
ORDER_LABELS = {"ab": "with a shown first", "ba": "with b shown first"}


class PairwisePresenter(RatedPresenter[PairItem]):
    """Presents both answers of each pair, with the judge's verdict in each order."""

    item_noun = "pair"
    neutral_metrics = (WIN_RATE, "first_win_rate", "longer_win_rate")
    fallback_metrics = Pairwise.metrics

    @cached_property
    def sections(self) -> PairwiseSections:
        return self.load_sections(PairwiseSections)

    @override
    def describe_test(self) -> str:
        pairs = format_count(len(self.items), "pair")
        return f"{pairs} of answers, “a” and “b”. A judge saw each in both orders, and chose one."

    @override
    def describe_findings(self) -> Iterator[str]:
        rate = self.item_status.get_estimate(WIN_RATE)
        win_counts = Counter(item.winner for item in self.items)
        if rate.low is None or rate.high is None:
            yield "No pair could be judged."
            return
        preferred = "“a”" if rate.low > 0.5 else "“b”" if rate.high < 0.5 else "neither answer"
        yield (
            f"The judge prefers {preferred} by more than chance: “a” won {win_counts['a']:,}, "
            f"“b” won {win_counts['b']:,}, and {win_counts['tie']:,} tied."
        )
        consistency = self.format_metric_percentage("position_consistency")
        yield f"It chose alike in both orders for {consistency} of them."

    @override
    def build_tables(self) -> Iterator[Table]:
        yield from super().build_tables()
        yield from build_agreement_table("Agreement with people", self.sections.agreement)

    @override
    def build_charts(self) -> Iterator[Chart]:
        rated = (item for item in self.items if item.human and WIN_RATE in item.scores)
        if pairs := [(WIN_RATE_BY_RATING[item.human], item.scores[WIN_RATE]) for item in rated]:
            yield build_rating_scatter_plot(WIN_RATE, pairs, " (0 is b, 0.5 a tie, 1 is a)")

    @override
    def build_extra_selections(self) -> Mapping[str, Selection]:
        return build_review_selections(self.sections.review)

    @override
    def build_rating_scales(self) -> Sequence[RatingScale]:
        choices = [("a", "a"), ("A tie", "tie"), ("b", "b")]
        return [RatingScale("Which is better?", "", choices)]

    @override
    def get_facets(self, item: PairItem) -> dict[str, str]:
        return {**super().get_facets(item), **({"winner": item.winner} if item.winner else {})}

    @override
    def get_input_output_preview(self, item: PairItem) -> tuple[str | None, str | None]:
        return super().get_input_output_preview(item)[
            0
        ], f"a: {(item.a or '')[:60]} · b: {(item.b or '')[:60]}"

    @override
    def get_output_text(self, item: PairItem) -> str:
        return f"a: {item.a}\n\nb: {item.b}"

    @override
    def build_output_passages(self, item: PairItem) -> list[Passage]:
        return [
            *build_optional_passage("Answer a", item.a, "a"),
            *build_optional_passage("Answer b", item.b, "b"),
        ]

    @override
    def get_evidence(self, item: PairItem) -> Mapping[str, object]:
        return {
            name: {ORDER_LABELS.get(key, key): value for key, value in fields.items()}
            for name, fields in item.evidence.items()
        }
