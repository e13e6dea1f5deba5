"""The scorer classes by `type`, including plugins from the entry point `driftgauge.scorers`."""

from dataclasses import make_dataclass
from typing import Any

from driftgauge.plugins import load_plugins
from driftgauge.scorers.base import Scorer
from driftgauge.scorers.claims import FactScore, Faithfulness
from driftgauge.scorers.classification import Classification
from driftgauge.scorers.g_eval import GEval
from driftgauge.scorers.groundedness import Groundedness
from driftgauge.scorers.ifeval import IFEval
from driftgauge.scorers.json_checks import JsonMatch, ValidJson
from driftgauge.scorers.local_classifiers import CustomClassifier, Toxicity
from driftgauge.scorers.number import FinalNumber
from driftgauge.scorers.relevance import AnswerRelevance, ContextRelevance
from driftgauge.scorers.reported import Reported
from driftgauge.scorers.retrieval import Retrieval
from driftgauge.scorers.signals import Language, Pii, Refusal, Repetition, Truncation
from driftgauge.scorers.similarity import Bleu, Cosine, Ioo, NearestReference, Rouge
from driftgauge.scorers.text_checks import Contains, Exact, Length, NotContains, Regex
from driftgauge.scorers.tool_calls import ToolCalls
from driftgauge.scorers.yes_no import ContextPrecision, ContextRecall, Correctness, Rubric
from driftgauge.serialization.records import get_schema
from driftgauge.serialization.schema import OneOf

MAX_SCORERS = 100

SCORERS: dict[str, type[Scorer[Any]]] = {
    "exact": Exact,
    "contains": Contains,
    "not_contains": NotContains,
    "regex": Regex,
    "json": ValidJson,
    "json_match": JsonMatch,
    "number": FinalNumber,
    "retrieval": Retrieval,
    "length": Length,
    "ioo": Ioo,
    "ioo_words": Ioo,
    "cosine": Cosine,
    "nearest_reference": NearestReference,
    "bleu": Bleu,
    "rouge": Rouge,
    "ifeval": IFEval,
    "tool_calls": ToolCalls,
    "classification": Classification,
    "reported": Reported,
    "refusal": Refusal,
    "pii": Pii,
    "repetition": Repetition,
    "truncated": Truncation,
    "language": Language,
    "groundedness": Groundedness,
    "toxicity": Toxicity,
    "classifier": CustomClassifier,
    "g_eval": GEval,
    "correctness": Correctness,
    "rubric": Rubric,
    "context_recall": ContextRecall,
    "context_precision": ContextPrecision,
    "factscore": FactScore,
    "faithfulness": Faithfulness,
    "answer_relevance": AnswerRelevance,
    "context_relevance": ContextRelevance,
}


SCORERS |= load_plugins("driftgauge.scorers", Scorer, builtin_names=SCORERS)


def build_scorer_field(mixin: type | None = None, **options: Any) -> OneOf:
    """Return a field that loads any scorer's options, plus the fields of the dataclass `mixin`."""
    options_classes = {name: scorer.Options for name, scorer in SCORERS.items()}
    if mixin:
        options_classes = {
            name: _combine_dataclasses(options_class, mixin)
            for name, options_class in options_classes.items()
        }
    return OneOf(
        "type",
        {name: get_schema(options_class) for name, options_class in options_classes.items()},
        **options,
    )


def _combine_dataclasses(options_class: type, mixin: type) -> type:
    namespace = {"__doc__": options_class.__doc__, "__module__": options_class.__module__}
    name = options_class.__name__ + mixin.__name__
    return make_dataclass(name, [], bases=(options_class, mixin), namespace=namespace, frozen=True)
