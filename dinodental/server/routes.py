"""The app, with the routes for other programs: ``/health`` and ``/predict``."""

from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel

from dinodental.arguments.serving import ServeArguments
from dinodental.errors import UserError
from dinodental.images.reading import read_image
from dinodental.server.class_routes import class_routes
from dinodental.server.clinic.service import Clinic
from dinodental.server.examining import Answer, Examiner, Unreadable
from dinodental.server.guards import MEGABYTES, QUEUE, Access, Limits, refusal
from dinodental.server.loop.service import Loop
from dinodental.server.outline_routes import outline_routes
from dinodental.server.page_routes import page_routes
from dinodental.server.serving import Serving
from dinodental.server.worker import Upload, Worker
from dinodental.structures.task_names import CLASSIFY
from dinodental.version import VERSION
from dinodental.workspace.review_files import Damaged, Missing
from dinodental.workspace.storage import Invalid, Stale, Workspace

NO_MODEL = "The server was started with no RUN, and its workspace has no model yet"
STATUS_OF = {Missing: 404, Stale: 409, Invalid: 422, Damaged: 424}  # any other UserError is the disk's fault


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
        409: NO_MODEL,
        413: f"The file is above {MEGABYTES} MB",
        422: "The file is missing, is given twice, or is no readable image",
        503: f"{QUEUE} images are waiting already",
    }.items()
}


def _program_routes(serving: Serving, worker: Worker) -> APIRouter:
    router = APIRouter()

    @router.get("/health")
    async def health() -> Health:
        """Says what the model finds. It answers at once, also while the queue is full."""
        if not (examiner := serving.examiner):
            return Health(model="", task="", classes=[], thresholds={})
        model = examiner.model
        thresholds = model.thresholds() if model.task != CLASSIFY else {}
        return Health(model=examiner.credit, task=model.task, classes=model.classes, thresholds=thresholds)

    @router.post("/predict", responses=REFUSALS)
    async def predict(
        upload: Upload,
        threshold: Annotated[float | None, Query(ge=0, le=1, description="Instead of the run's own")] = None,
    ) -> Answer:
        """The findings in one image that reach the thresholds. Nothing is stored. This is not a diagnosis."""
        if not (examiner := serving.examiner):
            raise HTTPException(409, NO_MODEL)
        return await worker.decode(upload, read_image, lambda image: examiner.answer(image, threshold))

    return router


def make_app(
    examiner: Examiner | None,
    workspace: Workspace,
    token: str,
    is_local: bool = True,
    arguments: ServeArguments | None = None,
) -> FastAPI:
    # FastAPI's pages for the OpenAPI file load their scripts from the internet.
    app = FastAPI(title="dinodental", version=VERSION, docs_url=None, redoc_url=None)
    worker, serving = Worker(), Serving(examiner)
    arguments = arguments or (examiner.arguments if examiner else ServeArguments())
    app.state.loop = loop = Loop(serving, workspace, worker, arguments)
    app.include_router(_program_routes(serving, worker))
    app.include_router(class_routes(loop.models, workspace))
    app.include_router(page_routes(loop, worker, workspace))
    app.include_router(outline_routes(workspace, arguments.device))
    app.include_router(loop.routes())
    app.state.clinic = Clinic(serving, workspace, worker)
    app.include_router(app.state.clinic.routes())
    app.add_middleware(Limits, queued=("/predict", "/images"))
    app.add_middleware(Access, token=token, is_local=is_local)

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
