"""The client-side state of an evaluation, from which an interrupted run is resumed."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, cast

from driftgauge_client.types import Event, ItemDict, Report, UsageDict

ATTEMPT_FIELDS = ("order_seed", "sample")  # may differ from those of the resumed report
HEADER_FIELDS = (
    "kind",
    "format",
    "seed",
    *ATTEMPT_FIELDS,
    "signature",
    "test",
    "metric_signatures",
    "subject",
    "prepared",
)
USAGE_KEY_BY_LIMIT = {"max_calls": "calls", "max_cost_usd": "cost_usd", "max_seconds": "seconds"}


class Checkpoint:
    """A report's header and the items received so far, keyed by id."""

    def __init__(self, report: Report | None = None) -> None:
        self.header: dict[str, object] = {}
        self.items: dict[str, ItemDict] = {}
        if report:
            self.apply_event({"event": "report", "report": report})

    def apply_event(self, event: Event) -> None:
        """Store the header or items of `event`. An item replaces a stored one with its id."""
        match event["event"]:
            case "item":
                self.items[event["item"]["id"]] = event["item"]
            case "start":  # keep an existing header, which has the model's version
                header = self.header or event["report"]
                self.header = {k: v for k, v in header.items() if k not in ATTEMPT_FIELDS}
                self.header |= {k: v for k, v in event["report"].items() if k in ATTEMPT_FIELDS}
            case "report":
                self.header = {
                    key: value for key, value in event["report"].items() if key in HEADER_FIELDS
                }
                self.items.update((item["id"], item) for item in event["report"].get("items", ()))

    def to_resume_report(self) -> Report | None:
        """Return the `resume` field for the next request, or None if the run has not started."""
        if not self.header:
            return None
        return cast(Report, {**self.header, "items": list(self.items.values())})


class UsageTracker:
    """Accumulates usage across the attempts of one evaluation, so that they share one budget."""

    def __init__(self) -> None:
        self.is_streaming = False  # the current attempt has received its `start` event
        self.previous_attempts: list[Mapping[str, Any]] = []
        self.current_attempt: Mapping[str, Any] = {}
        self.max_increase = defaultdict[str, float](int)  # between consecutive progress events
        self.unreported_item_count = 0
        self.unreported = defaultdict[str, float](int)

    def apply_event(self, event: Event) -> None:
        """Update the usage of the current attempt from `event`."""
        match event["event"]:
            case "start":
                self.is_streaming = True
            case "item":
                self.unreported_item_count += 1
            case "progress" if self.is_streaming:  # a job enforces its budget itself
                usage: Mapping[str, Any] = event.get("usage", {})
                for key in ("calls", "cost_usd"):
                    increase = (usage.get(key) or 0) - (self.current_attempt.get(key) or 0)
                    self.max_increase[key] = max(increase, self.max_increase[key])
                self.current_attempt, self.unreported_item_count = usage, 0
            case "report":
                self.current_attempt = event["report"].get("usage", {})
                self.unreported_item_count = 0
                self.max_increase.clear()

    def record_interrupted_attempt(self) -> None:
        """Close an interrupted attempt.

        Usage after its last progress event is unknown, so it is estimated as `max_increase`, plus
        one call for each item received since that event.
        """
        for key in list(self.max_increase):
            self.unreported[key] += self.max_increase.pop(key)
        self.unreported["calls"] += self.unreported_item_count
        self.previous_attempts.append(self.current_attempt)
        self.is_streaming, self.current_attempt, self.unreported_item_count = False, {}, 0

    def get_remaining_budget(self, budget: Mapping[str, float]) -> dict[str, float]:
        """Return `budget` minus the reported and estimated usage of previous attempts."""
        remaining = dict(budget)
        for limit, key in USAGE_KEY_BY_LIMIT.items():
            reported = sum(usage.get(key) or 0 for usage in self.previous_attempts)
            spent = reported + self.unreported[key]
            if spent and limit in budget:
                remaining[limit] = max(0, budget[limit] - spent)
        return remaining

    def get_total_usage(self) -> UsageDict:
        """Sum the reported usage of all attempts. A total is None if any attempt lacks it."""
        usages = [usage for usage in (*self.previous_attempts, self.current_attempt) if usage]
        totals = {}
        for key in dict.fromkeys(key for usage in usages for key in usage):
            values: list[Any] = [usage.get(key) for usage in usages]
            totals[key] = None if None in values else sum(values)
        return cast(UsageDict, totals)
