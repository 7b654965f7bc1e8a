"""Prometheus metrics, under Serving's names where it has them."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from grpc import StatusCode
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    UnknownMetricFamily,
)
from prometheus_client.registry import Collector

from tensorlet._ext.tickets import MICROSECONDS, Ledger
from tensorlet.serving.repository import Repository

STATUS_CODES = {code.value[0]: code for code in StatusCode}


class Labels(NamedTuple):
    model: str
    method: str
    api: str


class Metrics(Collector):
    """Only the event loop counts, so plain numbers do, at a fraction of the library's cost."""

    def __init__(self, repository: Repository, ledger: Ledger) -> None:
        self._repository = repository
        self._ledger = ledger
        self._failures: Counter[tuple[str, int]] = Counter()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def record_failure(self, labels: Labels, code: int) -> None:
        is_known = labels.model in self._repository.models  # Clients can make up endless names.
        self._failures[labels.model if is_known else "", code] += 1

    def page(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        # The library would add "_total" to the name of a counter.
        counts = UnknownMetricFamily(
            ":tensorflow:serving:request_count", "Requests.", labels=["model_name", "status"]
        )
        outcomes = self._failures.copy()
        for labels, latencies in self._ledger.latencies.items():
            outcomes[labels.model, 0] += sum(latencies.counts)
        for (name, code), count in outcomes.items():
            counts.add_metric([name, STATUS_CODES[code].name], count)
        yield counts

        histogram = HistogramMetricFamily(
            ":tensorflow:serving:request_latency",
            "Microseconds that successful requests took.",
            labels=["model_name", "API", "entrypoint"],
        )
        bounds = [*map(str, MICROSECONDS), "+Inf"]
        for labels, latencies in self._ledger.latencies.items():
            cumulative = list(zip(bounds, itertools.accumulate(latencies.counts), strict=True))
            histogram.add_metric(labels, cumulative, latencies.total)
        yield histogram

        versions = GaugeMetricFamily(
            "tensorlet_version_available",
            "1 for a version that is served, and 0 for one that failed to load.",
            labels=["model_name", "version"],
        )
        for name, model in self._repository.models.items():
            for number, status in model.statuses.items():
                if number in model.versions or status.status.error_code:
                    versions.add_metric([name, str(number)], number in model.versions)
        yield versions
        queued = len(self._ledger.tickets)
        yield GaugeMetricFamily("tensorlet_queued_requests", "Not yet answered.", queued)
