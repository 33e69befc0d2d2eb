"""A secret in the Prometheus URL must reach no message."""

import asyncio

import pytest
from aiohttp import test_utils, web

from sparsa_allocation import App, Fleet
from sparsa_allocation.live.prometheus import PrometheusClient

SECRET = "s3cr3t"
QUERIES = dict.fromkeys(["rate", "latency", "ready"], "vector(1)")


async def reply_with_text(request):
    return web.Response(status=503, text="unavailable")


async def redirect_forever(request):
    raise web.HTTPTemporaryRedirect(request.rel_url)


async def collect_messages(handler):
    """Return the errors of one reading from a local server. Without `handler`, it has stopped."""
    application = web.Application()
    application.router.add_route("*", "/{path:.*}", handler or reply_with_text)
    async with test_utils.TestServer(application) as server:
        url = f"http://me:{SECRET}@127.0.0.1:{server.port}/{SECRET}?token={SECRET}#{SECRET}"
        apps = {"shop": App(latency_target=0.25, penalty=80, queries=QUERIES)}
        fleet = Fleet(interval=1, pool=5, apps=apps, prometheus=url)
        if handler is None:
            await server.close()
        async with PrometheusClient(fleet, timeout=30) as client:
            return (await client.fetch_readings(0))[1], repr(fleet)


@pytest.mark.parametrize("handler", [reply_with_text, redirect_forever, None])
def test_errors_name_host_without_secret(handler):
    (error,), fleet_text = asyncio.run(collect_messages(handler))
    assert "http://127.0.0.1:" in error
    assert SECRET not in error + fleet_text
