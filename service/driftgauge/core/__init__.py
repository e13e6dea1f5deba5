"""The core data types.

A target answers a `Case` with a `Response`, and a scorer gives the pair a `Score`. An `Item`
collects the scores of one case, and a `Report` collects the items of one run.
"""

from driftgauge.core.case import Case, Response
from driftgauge.core.message import Message, ToolCall
from driftgauge.core.score import Metric, Score

__all__ = ["Case", "Message", "Metric", "Response", "Score", "ToolCall"]
