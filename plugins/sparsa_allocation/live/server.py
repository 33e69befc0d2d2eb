"""An HTTP server that publishes the latest decision. It does not modify any cluster."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from sparsa_allocation.control.allocator import Allocator, Decision
from sparsa_allocation.live.prometheus import PrometheusClient

MAX_READING_AGE_INTERVALS = 3


class DecisionCollector(Collector):
    """Holds the latest decision and the age of each reading, and exports them as metrics."""

    def __init__(self, allocator: Allocator) -> None:
        self.allocator = allocator
        self.decision = Decision({}, {}, ())
        self.errors: list[str] = []
        self._last_reading_times = dict.fromkeys(allocator.fleet.apps, -math.inf)

    async def refresh(self, prometheus: PrometheusClient) -> None:
        """Fetch the current readings from `prometheus`, and update the decision."""
        current_time = time.time()
        readings, self.errors = await prometheus.fetch_readings(current_time)
        try:
            self.decision = self.allocator.decide(readings, current_time)
        except ValueError as error:
            self.errors.append(str(error))
            return
        for name in self._last_reading_times.keys() - self.decision.missing:
            self._last_reading_times[name] = time.monotonic()

    def get_fresh_counts(self) -> dict[str, int]:
        """Return the server counts of the applications that have a recent reading."""
        cutoff_time = time.monotonic() - MAX_READING_AGE_INTERVALS * self.allocator.fleet.interval
        return {
            name: count
            for name, count in self.decision.servers.items()
            if self._last_reading_times[name] > cutoff_time
        }

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the gauges of the desired server counts and of stale applications."""
        servers = GaugeMetricFamily(
            "sparsa_desired_servers", "Desired server count.", labels=["app"]
        )
        stale = GaugeMetricFamily(
            "sparsa_stale", "1 if there is no recent reading.", labels=["app"]
        )
        fresh_counts = self.get_fresh_counts()
        for name in self._last_reading_times:
            stale.add_metric([name], 0 if name in fresh_counts else 1)
            if name in fresh_counts:
                servers.add_metric([name], fresh_counts[name])
        yield from (servers, stale)


def build_web_app(collector: DecisionCollector) -> web.Application:
    """Return the web application with the routes `/servers`, `/servers/NAME` and `/metrics`."""
    registry = CollectorRegistry()
    registry.register(collector)

    def build_stale_response() -> web.Response:
        body = {"error": "no recent reading", "reasons": collector.decision.reasons}
        return web.json_response(body | {"problems": collector.errors}, status=503)

    async def handle_all_servers(request: web.Request) -> web.Response:
        if not (fresh_counts := collector.get_fresh_counts()):
            return build_stale_response()
        return web.json_response({"servers": fresh_counts, "reasons": collector.decision.reasons})

    async def handle_app_servers(request: web.Request) -> web.Response:
        name, fresh_counts = request.match_info["app"], collector.get_fresh_counts()
        if name not in collector.allocator.fleet.apps:
            return web.json_response({"error": "no such application"}, status=404)
        if name not in fresh_counts:
            return build_stale_response()
        return web.json_response(
            {"servers": fresh_counts[name], "reason": collector.decision.reasons[name]}
        )

    async def handle_metrics(request: web.Request) -> web.Response:
        if not collector.get_fresh_counts():
            return build_stale_response()
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=generate_latest(registry), headers=headers)

    application = web.Application()
    application.router.add_get("/servers", handle_all_servers)
    application.router.add_get("/servers/{app:.+}", handle_app_servers)
    application.router.add_get("/metrics", handle_metrics)
    return application


async def serve(
    allocator: Allocator, host: str, port: int, log_message: Callable[[str], object]
) -> None:
    """Decide once per interval and serve the result on `host` and `port`, until cancelled."""
    collector, interval = DecisionCollector(allocator), allocator.fleet.interval
    runner = web.AppRunner(build_web_app(collector), access_log=None)
    async with PrometheusClient(allocator.fleet, timeout=interval) as prometheus:
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            log_message(f"Serving on {host}, port {runner.addresses[0][1]}.")
            start_time = time.monotonic()
            while True:
                previous_errors = collector.errors
                await collector.refresh(prometheus)
                for error in collector.errors:
                    if error not in previous_errors:
                        log_message(error)
                await asyncio.sleep(interval - (time.monotonic() - start_time) % interval)
        finally:
            await runner.cleanup()
