"""This package serves the HTTP API, and the page beside it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from fastapi import FastAPI

from app import __version__
from app.api import (
    backbones,
    baselines,
    catalogue,
    checkpoints,
    datasets,
    embeddings,
    errors,
    evaluation_maps,
    evaluations,
    events,
    explanations,
    generation,
    jobs,
    layers,
    models,
    names,
    nodes,
    options,
    page,
    predictions,
    profiles,
    results,
    session,
    sweeps,
    training_logs,
    unlabelled,
    updates,
    variants,
)
from app.api.access import Access
from app.settings import Settings
from app.workbench import Workbench


def create_app(
    settings: Settings, workbench: Workbench | None = None, access: Access | None = None
) -> FastAPI:
    """Returns the app, which opens its own workbench when it starts unless it is given one."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Closed here even if given, because uvicorn raises SIGTERM again as soon as it has shut down.
        with closing(workbench or Workbench(settings)) as app.state.workbench:
            yield

    app = FastAPI(
        title="Layersmith",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,  # Both viewers load their scripts from the network.
        redoc_url=None,
        redirect_slashes=False,  # Such a redirect would lead out of a proxy's prefix.
    )
    errors.install(app)
    for resource in (
        # Routes are tried in order, so those that are asked most come first.
        options,  # `/jobs/options` is no job's id.
        jobs,
        predictions,
        embeddings,
        generation,
        catalogue,
        models,
        layers,
        datasets,
        profiles,
        events,
        baselines,
        training_logs,
        checkpoints,
        names,
        updates,
        variants,
        unlabelled,
        explanations,
        evaluations,
        results,
        evaluation_maps,
        backbones,
        sweeps,
        nodes,
    ):
        # `include_router` would build each route again at the first request, and match it more slowly.
        app.router.routes += resource.router.routes
    page.install(app)
    session.install(app, access or Access())
    return app
