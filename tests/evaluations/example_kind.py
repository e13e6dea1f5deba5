"""A complete evaluation kind: the model adds random pairs of numbers."""

from dataclasses import dataclass
from typing import Annotated

from driftgauge.core.item import Item, build_pending_reasons
from driftgauge.core.score import Metric
from driftgauge.evaluations.base import Evaluation, ModelRequest, Task
from driftgauge.evaluations.kind import EvaluationKind, ReportPolicy
from driftgauge.hashing import create_rng
from driftgauge.presentation.presenter import Presenter
from driftgauge.serialization.schema import Integer


@dataclass(frozen=True, kw_only=True)
class AdditionRequest(ModelRequest):
    count: Annotated[int, Integer(1, 1000, "The number of sums.")] = 20


class Addition(Evaluation[AdditionRequest, Item]):
    """Measure how often a model adds two numbers correctly."""

    kind = "addition"
    Request = AdditionRequest
    example = {"model": "local", "count": 3}
    metrics = {"accuracy": Metric(about="The share of sums that are correct.")}

    def describe_test(self):
        return {"cases": self.request.count}

    def plan_tasks(self):
        for id in map(str, range(self.request.count)):
            a, b = create_rng(self.seed, id).choices(range(1000), k=2)
            item = Item(id=id, unit=id, unscored=build_pending_reasons(self.metrics))
            item.input, item.reference = f"Reply with only the sum: {a} + {b}", str(a + b)
            yield Task([item])

    def estimate_calls(self, task):
        [item] = task.items
        return [(self.model, self.subject_model.build_call(item.input, item.id))]

    async def measure_task(self, task):
        [item], [(_, call)] = task.items, self.estimate_calls(task)
        reply = await self.subject_model.send_call(call)
        self.subject_model.require_finished(reply)
        item.output = reply.text
        item.set_score("accuracy", int(reply.text.strip() == item.reference))


class AdditionPresenter(Presenter[Item]):
    item_noun = "sum"


KIND = EvaluationKind(Addition, ReportPolicy(AdditionPresenter, is_rankable=True))
