"""The pages: a candidate's test at their private link, and the organiser's list of results."""

from fastapi import FastAPI

from cat_engine.server.web import candidate, organiser, site


def install(app: FastAPI) -> None:
    for router in (candidate.router, organiser.router, site.router):
        app.include_router(router, include_in_schema=False)
