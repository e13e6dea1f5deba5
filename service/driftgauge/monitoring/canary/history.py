"""Reading a monitor's counters from Prometheus as raw samples.

`increase()` is unsuitable: it extrapolates, and it misses what a new series counted before its
first scrape, which for a canary may be every score.
"""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from driftgauge.errors import Unmeasured
from driftgauge.monitoring.canary.bounds import Array, Increments
from driftgauge.monitoring.series import PREFIX, START_TIME_FAMILY, Series
from driftgauge.monitoring.settings import SERVICE_LABEL

if TYPE_CHECKING:
    from aiohttp import ClientSession

HISTORY_SECONDS = 6 * 3600  # before the comparison window, to estimate the design effect
TIMEOUT_SECONDS = 8  # rollout controllers time out after 10 seconds
MARGIN_SECONDS = 600  # extra range, to include the last scrape before a window
NON_GROUPING_LABELS = ("__name__", "scorer", "le", "reason")


@dataclass(frozen=True, slots=True)
class ScrapedSeries:
    """The raw samples of one Prometheus series."""

    labels: Mapping[str, str]
    times: Array
    values: Array


@dataclass(frozen=True, slots=True)
class CounterIncrease:
    """The increase of one counter at each scrape time."""

    name: str
    labels: Mapping[str, str]
    times: Array
    increases: Array


@dataclass(frozen=True, slots=True)
class ScoreHistory:
    """One metric's scores for one value of the compared label, summed over replicas."""

    extended: Increments  # the comparison window and the HISTORY_SECONDS before it
    recent: Increments  # the comparison window only
    buckets: Mapping[float, float]  # cumulative counts by upper bound
    unscored: Counter[str]
    skipped: Counter[str]
    mean_turns: float  # the mean conversation length, weighted by observation
    services: set[str]  # the values of SERVICE_LABEL, if the monitor has that label


class PrometheusClient:
    """A client that evaluates all queries at `now`, a time on the Prometheus server's clock."""

    def __init__(self, url: str, http: ClientSession) -> None:
        self._url = f"{url.rstrip('/')}/api/v1/query"
        self._http = http
        self.now = 0.0

    async def sync_with_server_time(self) -> None:
        """Set `now` to the server's current time."""
        self.now = float((await self._run_query(query="time()"))[0])

    async def fetch_series(
        self, name_pattern: str, scorer: str, labels: Mapping[str, str], range_seconds: float
    ) -> list[ScrapedSeries]:
        """Return the series matching `name_pattern` and `labels` whose scorer is `scorer` or
        unset.
        """
        matchers = ",".join(f"{name}={_quote_string(value)}" for name, value in labels.items())
        matchers += f",scorer=~{_quote_string(f'({re.escape(scorer)})?')}"
        query = f'{{__name__=~"{PREFIX}({name_pattern})",{matchers}}}[{ceil(range_seconds)}s]'
        results = await self._run_query(query=query, time=str(self.now))
        return [
            ScrapedSeries(result["metric"], *np.array(result["values"], float).T)
            for result in results
        ]

    async def _run_query(self, **form: str) -> Any:
        async with self._http.post(self._url, data=form, allow_redirects=False) as reply:
            if reply.status != 200:
                raise Unmeasured("prometheus", f"Prometheus answered with status {reply.status}")
            payload = orjson.loads(await reply.read())
        if payload.get("warnings"):
            raise Unmeasured("prometheus", "Prometheus returned partial data")
        return payload["data"]["result"]


def _quote_string(text: str) -> str:
    return orjson.dumps(text).decode()


async def fetch_score_histories(
    url: str, selections: Sequence[tuple[Series, Mapping[str, str]]], window_seconds: float
) -> list[ScoreHistory]:
    """Return a history of the last `window_seconds` for each `(series, labels)` in `selections`.

    Raises:
        Unmeasured: The Prometheus at `url` is unreachable, times out or returns invalid data.
    """
    import aiohttp

    try:
        async with asyncio.timeout(TIMEOUT_SECONDS), aiohttp.ClientSession() as http:
            prometheus = PrometheusClient(url, http)
            await prometheus.sync_with_server_time()
            return [
                await _fetch_score_history(prometheus, *selection, window_seconds)
                for selection in selections
            ]
    except TimeoutError:
        raise Unmeasured("prometheus", f"Prometheus took over {TIMEOUT_SECONDS} seconds") from None
    except aiohttp.ClientError:
        raise Unmeasured("prometheus", "Prometheus could not be reached") from None
    except ValueError, LookupError, TypeError, AttributeError:
        raise Unmeasured("prometheus", "prometheus_url returned an invalid response") from None


async def _fetch_score_history(
    prometheus: PrometheusClient, series: Series, labels: Mapping[str, str], window_seconds: float
) -> ScoreHistory:
    family, start = series.family, prometheus.now - window_seconds

    async def fetch_increases(name_pattern: str, since: float) -> list[CounterIncrease]:
        range_seconds = prometheus.now - since + MARGIN_SECONDS
        scraped = await prometheus.fetch_series(
            f"{name_pattern}|{START_TIME_FAMILY}", series.name, labels, range_seconds
        )
        return [*_iter_counter_increases(scraped, since)]

    extended = await fetch_increases(f"{family}_(count|sum)", start - HISTORY_SECONDS)
    recent = await fetch_increases(f"{family}_.*|(unscored|skipped|earlier_turns)_total", start)

    buckets, unscored = defaultdict[float, float](float), Counter[str]()
    skipped, services, prior_turn_count = Counter[str](), set[str](), 0.0
    for increase in recent:
        if (total := float(increase.increases.sum())) and SERVICE_LABEL in increase.labels:
            services.add(increase.labels[SERVICE_LABEL])
        if increase.name.endswith("_bucket"):
            buckets[float(increase.labels["le"])] += total
        elif increase.name == "unscored_total":
            unscored[increase.labels["reason"]] += round(total)
        elif increase.name == "skipped_total":
            skipped[increase.labels["reason"]] += round(total)
        elif increase.name == "earlier_turns_total":
            prior_turn_count += total
    scores = _build_increments(recent)
    observations = scores.counts.sum() + unscored.total() + skipped.total()
    turns = 1 + 2 * prior_turn_count / (observations or 1)
    return ScoreHistory(
        _build_increments(extended), scores, buckets, +unscored, skipped, turns, services
    )


def _build_increments(increases: Sequence[CounterIncrease]) -> Increments:
    counts, sums = (
        [g for g in increases if g.name.endswith(suffix)] for suffix in ("_count", "_sum")
    )
    columns = [g.times for g in counts], [g.increases for g in counts], [g.increases for g in sums]
    return Increments(*(np.concatenate([np.empty(0), *column]) for column in columns))


def _iter_counter_increases(
    scraped: Sequence[ScrapedSeries], since: float
) -> Iterator[CounterIncrease]:
    """Yield each counter's increase at each scrape after `since`.

    The counters of one replica and label set start from zero together. They have been reset if
    their start time changed or if any of them decreased.
    """
    groups = defaultdict[frozenset[tuple[str, str]], list[ScrapedSeries]](list)
    for series in scraped:
        groups[
            frozenset(p for p in series.labels.items() if p[0] not in NON_GROUPING_LABELS)
        ].append(series)
    for group in groups.values():
        names = [series.labels["__name__"].removeprefix(PREFIX) for series in group]
        times = np.unique(np.concatenate([series.times for series in group]))
        values = np.zeros((len(group), len(times)))
        for row, series in zip(values, group, strict=True):
            row[np.searchsorted(times, series.times)] = series.values
        increases = np.diff(values, prepend=0)
        # The sum of unscaled scores can decrease without a reset.
        is_reset = (increases[[name != "value_sum" for name in names]] < 0).any(axis=0)
        if START_TIME_FAMILY in names:
            is_reset |= increases[names.index(START_TIME_FAMILY)] != 0
        increases = np.where(is_reset, values, increases)
        if START_TIME_FAMILY in names and values[names.index(START_TIME_FAMILY), 0] < since:
            increases[:, 0] = 0  # the first scrape may include counts from before `since`
        for name, series, row in zip(names, group, increases, strict=True):
            if name != START_TIME_FAMILY:
                yield CounterIncrease(name, series.labels, times[times > since], row[times > since])
