"""The routes that only the page uses. ``web/app/server.js`` and ``drafts.js`` are their other side."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response

from dinodental.images.exact import read_exact
from dinodental.server.class_routes import page_settings
from dinodental.server.drops import Drops
from dinodental.server.examining import Examiner
from dinodental.server.guards import MEGABYTES
from dinodental.server.loop.service import Loop
from dinodental.server.worker import Upload, Worker
from dinodental.structures.reviews import Mark, Review, Text
from dinodental.workspace.classes import Description
from dinodental.workspace.storage import Invalid, Workspace
from dinodental.workspace.stored import Marks, Reading, StoredImage, Viewer


def _viewer(reader: Text = "", blind: bool = False) -> Viewer:
    if blind and not reader.strip():
        raise Invalid("Reading blind needs a name.")
    return Viewer(reader, blind)


Looking = Annotated[Viewer, Depends(_viewer)]


def _readings(stored: StoredImage) -> dict[str, Any]:
    """Each reader's accepted marks, the proposals that pass, and every signature. A yardstick image's proposals are
    there only once it is signed."""

    def shapes(own: Marks, shown: Callable[[Mark], bool]) -> list[dict[str, Any]]:
        return [
            mark.model_dump(include={"name", "box", "outline"}) for mark in (*own.teeth, *own.findings) if shown(mark)
        ]

    def about(own: Reading) -> dict[str, Any]:
        return own.model_dump(mode="json", include={"reviewed", "blind", "corrects"})

    readings = [
        {"name": name, "trains": name in stored.labels, "marks": shapes(own, lambda m: m.state == "accepted")}
        | about(own)
        for name, own in stored.readings.items()
        if own.turn == stored.turn
    ]
    is_shown = stored.model and (stored.labels or not stored.yardstick)
    proposals = {"name": stored.model, "marks": shapes(stored.proposals, lambda m: m.passes)} if is_shown else None
    return {"readings": readings, "proposals": proposals, "history": list(map(about, stored.history))}


def page_routes(loop: Loop, worker: Worker, workspace: Workspace) -> APIRouter:
    router, serving = APIRouter(include_in_schema=False), loop.serving
    propose = serving.proposals
    drops = Drops(workspace, propose)

    def edition(examiner: Examiner | None, own: Description) -> str:
        """It changes with all that the page is made from, which is then loaded anew."""
        return f"{len(own.class_changes)} {own.trains} {examiner.credit if examiner else ''}"

    @router.get("/")
    def page() -> Response:
        examiner, own = serving.examiner, workspace.description
        run, note = (examiner.run, examiner.model.definition.shown_note) if examiner else (workspace.folder, "")
        app = {"megabytes": MEGABYTES, "edition": edition(examiner, own), "trains": own.trains}
        return HTMLResponse(page_settings(examiner, workspace, own).render(run, note, app=app))

    @router.get("/images")
    def changes(since: str = "", shown: Text = "") -> Response:
        """``shown`` is the image that the window has open."""
        loop.note_open(shown)
        return JSONResponse({**workspace.changes(since), "edition": edition(serving.examiner, workspace.description)})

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
    def read(key: str, viewer: Looking) -> Review:
        return workspace.stored(key).review_for(viewer)

    @router.get("/images/{key}/readings")
    def readings(key: str) -> Response:
        return JSONResponse(_readings(workspace.stored(key)))

    @router.post("/images/{key}/settle")
    def settle(key: str, revision: int) -> Review:
        workspace.settle(key, revision)
        return workspace.stored(key).review

    @router.put("/images/{key}")
    def save(key: str, review: Review, viewer: Looking) -> Response:
        return JSONResponse({"revision": workspace.save(key, review, viewer)})

    @router.delete("/images/{key}", status_code=204)
    def remove(key: str, revision: int) -> None:
        workspace.remove(key, revision)

    @router.post("/images/{key}/turn")
    async def turn(key: str, review: Review, viewer: Looking) -> Review:
        return await worker.run(lambda: workspace.turn(key, review, propose, viewer))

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
