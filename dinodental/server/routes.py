"""The HTTP routes. ``/health`` and ``/predict`` are for other programs, and the rest for the page alone."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, File, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response
from pydantic import BaseModel

from dinodental.errors import UserError
from dinodental.server.examining import Answer, Examiner, Unreadable, read_upload
from dinodental.server.guards import MEGABYTES, QUEUE, Access, Limits, refusal
from dinodental.structures.images import DentalImage
from dinodental.structures.reviews import Review
from dinodental.version import VERSION
from dinodental.workspace.format import plain_name
from dinodental.workspace.storage import Invalid, Missing, Stale, Workspace

Upload = Annotated[UploadFile, File(description=f"A photo, radiograph or DICOM file of up to {MEGABYTES} MB")]

STATUS_OF = {Missing: 404, Stale: 409, Invalid: 422}  # any other UserError is the disk's fault


class Health(BaseModel):
    status: str = "ok"
    model: str
    task: str
    classes: list[str]
    thresholds: dict[str, float]


class Refusal(BaseModel):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": description}
    for status, description in {
        401: "The server was started with --host, and needs its token as a Bearer token",
        403: "The request's Host or Origin is another site's",
        413: f"The file is above {MEGABYTES} MB",
        422: "The file is missing or is no readable image",
        503: f"{QUEUE} images are waiting already",
    }.items()
}


class Worker:
    """One thread decodes and predicts, so memory holds one image however many are waiting."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "model")

    async def run[R](self, upload: UploadFile, work: Callable[[DentalImage], R]) -> R:
        name = plain_name(upload.filename or "")
        return await asyncio.wrap_future(self.thread.submit(lambda: work(read_upload(upload.file, name))))


def _program_routes(examiner: Examiner, worker: Worker) -> APIRouter:
    router, model = APIRouter(), examiner.model

    @router.get("/health")
    async def health() -> Health:
        """Says what the model finds. It answers at once, also while the queue is full."""
        thresholds = model.thresholds() if model.task != "classify" else {}
        return Health(model=examiner.credit, task=model.task, classes=model.classes, thresholds=thresholds)

    @router.post("/predict", responses=REFUSALS)
    async def predict(
        image: Upload,
        threshold: Annotated[float | None, Query(ge=0, le=1, description="Instead of the run's own")] = None,
    ) -> Answer:
        """The findings in one image that reach the thresholds. Nothing is stored. This is not a diagnosis."""
        return await worker.run(image, lambda read: examiner.answer(read, threshold))

    return router


def _page_routes(examiner: Examiner, worker: Worker, workspace: Workspace) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def page() -> Response:
        content = {"note": examiner.model.definition.shown_note, "failures": [], "universal": False}
        settings, run = examiner.charting.settings, examiner.arguments.run
        return HTMLResponse(settings.render(run, workspace.entries(), served={"megabytes": MEGABYTES}, **content))

    @router.post("/images")
    async def add(image: Upload) -> Response:
        entry, is_new = await worker.run(
            image, lambda read: workspace.add(read.facts.name, read.pixels, lambda _: examiner.proposals(read))
        )
        return JSONResponse(entry, 201 if is_new else 200)

    @router.get("/images/{key}")
    def read(key: str) -> Review:
        return workspace.stored(key).review

    @router.put("/images/{key}")
    def save(key: str, review: Review) -> Response:
        return JSONResponse({"revision": workspace.save(key, review)})

    @router.delete("/images/{key}", status_code=204)
    def remove(key: str, revision: int) -> None:
        workspace.remove(key, revision)

    @router.get("/images/{key}/picture")
    def picture(key: str) -> Response:
        return FileResponse(workspace.picture(key))

    @router.get("/images/{key}/thumbnail")
    def thumbnail(key: str) -> Response:
        return FileResponse(workspace.thumbnail(key))

    return router


def make_app(examiner: Examiner, workspace: Workspace, token: str | None = None) -> FastAPI:
    # FastAPI's pages for the OpenAPI file load their scripts from the internet.
    app = FastAPI(title="dinodental", version=VERSION, docs_url=None, redoc_url=None)
    worker = Worker()
    app.include_router(_program_routes(examiner, worker))
    app.include_router(_page_routes(examiner, worker, workspace))
    app.add_middleware(Limits, queued=("/predict", "/images"))
    app.add_middleware(Access, token=token)

    @app.exception_handler(Unreadable)
    async def unreadable(request: Request, error: Unreadable) -> Response:
        return JSONResponse({"status": "unreadable", "detail": str(error)}, 422)

    @app.exception_handler(UserError)
    async def refused(request: Request, error: UserError) -> Response:
        return refusal(STATUS_OF.get(type(error), 500), str(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return refusal(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")

    return app
