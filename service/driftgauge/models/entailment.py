"""Natural-language inference for English texts, with the built-in entailment model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from driftgauge.models.session import Session

ENTAILMENT = "entailment"

type Pair = tuple[str, str]  # a premise and a hypothesis


@dataclass(frozen=True, slots=True)
class EntailmentLogOdds:
    """Log odds, which distinguish pairs even when probabilities are near 0 or 1."""

    entails: float
    contradicts: float

    @classmethod
    def from_logits(cls, contradicts: float, entails: float, neutral: float) -> Self:
        return cls(
            float(entails - np.logaddexp(contradicts, neutral)),
            float(contradicts - np.logaddexp(entails, neutral)),
        )


async def infer_entailment(session: Session, pairs: Sequence[Pair]) -> list[EntailmentLogOdds]:
    """Return the log odds that each premise entails or contradicts its hypothesis.

    The model reads 512 tokens: the whole hypothesis, and as much of the premise as fits.

    Raises:
        Unmeasured: A hypothesis has over 384 tokens, or the model cannot be loaded.
    """
    if not pairs:
        return []
    logits = await session.catalog.get_classifier(ENTAILMENT).compute_pair_logits(pairs, session)
    return [EntailmentLogOdds.from_logits(*row) for row in logits]
