"""The routes that only the page uses. ``web/app/server.js`` and ``drafts.js`` are their other side."""

from typing import Annotated

from fastapi import APIRouter, Body
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response

from dinodental.images.exact import read_exact
from dinodental.server.class_routes import page_settings
from dinodental.server.drops import Drops
from dinodental.server.examining import Examiner
from dinodental.server.guards import MEGABYTES
from dinodental.server.worker import Upload, Worker
from dinodental.structures.reviews import Review, Text
from dinodental.workspace.storage import Workspace, unexamined


def page_routes(examiner: Examiner | None, worker: Worker, workspace: Workspace) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    propose = examiner.proposals if examiner else unexamined
    drops = Drops(workspace, propose)

    @router.get("/")
    def page() -> Response:
        run, note = (examiner.run, examiner.model.definition.shown_note) if examiner else (workspace.folder, "")
        own = workspace.description
        settings = page_settings(examiner, workspace, own)
        return HTMLResponse(settings.render(run, note, megabytes=MEGABYTES, class_changes=len(own.class_changes)))

    @router.get("/images")
    def changes(since: str = "") -> Response:
        return JSONResponse({**workspace.changes(since), "class_changes": len(workspace.description.class_changes)})

    @router.post("/drops/{drop}", status_code=204)
    async def keep_for_drop(drop: str, upload: Upload) -> None:
        await worker.run(lambda: drops.put(drop, upload.file, upload.filename or ""))

    @router.post("/drops/{drop}/add")
    async def add_drop(drop: str, count: int, reader: Text = "") -> Response:
        return JSONResponse(await worker.run(lambda: drops.add(drop, count, reader)))

    @router.post("/images")
    async def add(upload: Upload) -> Response:
        entry, is_new = await worker.decode(upload, read_exact, lambda image: workspace.add(image, propose))
        return JSONResponse(entry, 201 if is_new else 200)

    @router.post("/patients")
    def header_code(patient: Annotated[str, Body(embed=True)]) -> Response:
        """For the search. The id is in the body, since addresses get into logs."""
        return JSONResponse({"code": workspace.codes.of(patient)})

    @router.get("/images/{key}")
    def read(key: str) -> Review:
        return workspace.stored(key).review

    @router.put("/images/{key}")
    def save(key: str, review: Review, reader: Text = "") -> Response:
        return JSONResponse({"revision": workspace.save(key, review, reader)})

    @router.delete("/images/{key}", status_code=204)
    def remove(key: str, revision: int) -> None:
        workspace.remove(key, revision)

    @router.post("/images/{key}/turn")
    async def turn(key: str, review: Review, reader: Text = "") -> Review:
        return await worker.run(lambda: workspace.turn(key, review, propose, reader))

    @router.post("/images/{key}/restore", status_code=204)
    async def restore(key: str) -> None:
        await worker.run(lambda: workspace.restore(key, propose))

    @router.get("/images/{key}/picture")
    def picture(key: str) -> Response:
        return FileResponse(workspace.picture(key))

    @router.get("/images/{key}/thumbnail")
    def thumbnail(key: str) -> Response:
        return FileResponse(workspace.thumbnail(key))

    return router
