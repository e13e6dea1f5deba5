"""Helpers that run model calls on a new event loop, with a validated model configuration."""

import asyncio

from driftgauge.core.message import Message
from driftgauge.errors import Unmeasured
from driftgauge.models.budget import Budget
from driftgauge.models.catalog import Catalog, build_embedder_field, build_model_field
from driftgauge.models.session import Session
from driftgauge.providers.types import Call, Params


def build_call(text="Hello", params=None, **options):
    return Call([Message("user", text)], Params(**params or {}), **options)


def run_with_catalog(work, model=None, embedder=None, **options):
    """Return `await work(catalog)`. The catalog has the model `m` and the embedder `e`."""
    models = {"m": build_model_field().deserialize(model)} if model else {}
    embedders = {"e": build_embedder_field().deserialize(embedder)} if embedder else {}

    async def run():
        catalog = Catalog(models, embedders, **options)
        try:
            return await work(catalog)
        finally:
            await catalog.close()

    return asyncio.run(run())


async def get_reply_or_error(session, call, model="m"):
    """Return the reply to `call`, or the `Unmeasured` error that it raised."""
    try:
        return await session.request_complete_reply(model, call)
    except Unmeasured as error:
        return error


def send_calls(model, calls, **budget):
    """Send `calls` concurrently. Return their replies or errors, and the session."""

    async def work(catalog):
        session = Session(catalog, Budget(**budget))
        return await asyncio.gather(*(get_reply_or_error(session, call) for call in calls)), session

    return run_with_catalog(work, model)


def send_call(model, call=None):
    """Return the reply or the error of one call."""
    return send_calls(model, [call or build_call()])[0][0]
