"""Making an outline of a box. ``web/app/tools/assisted.js`` is the other side."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from fastapi import APIRouter, HTTPException
from pydantic import Field

from dinodental.errors import UserError, require_detectron2
from dinodental.images.reading import read_pixels
from dinodental.structures.records import Box
from dinodental.structures.reviews import Checked, Mark
from dinodental.workspace.storage import Invalid, Workspace

if TYPE_CHECKING:
    from dinodental.modeling.outlining import Outliner


class Prompt(Checked):
    box: Box
    clicks: list[tuple[float, float, bool]] = Field([], max_length=50)  # x, y, and whether it is on it


def outline_routes(workspace: Workspace, device: str) -> APIRouter:
    """It has a thread of its own, so that it never waits behind the model's work."""
    router, thread, pixels_of = APIRouter(include_in_schema=False), ThreadPoolExecutor(1), lru_cache(1)(read_pixels)

    @cache
    def outliner() -> "Outliner":
        try:
            require_detectron2("Outlining needs PyTorch")
            from dinodental.modeling.outlining import Outliner, load_sam

            return Outliner(load_sam(), device)
        except UserError as error:
            raise HTTPException(503, f"{error} Until then, draw outlines by hand.") from None

    @router.post("/outlining", status_code=204)
    async def get_ready() -> None:
        await asyncio.wrap_future(thread.submit(outliner))

    def rings(key: str, prompt: Prompt) -> list[list[list[float]]]:
        try:
            Mark.model_validate({"class": "box", "box": prompt.box}).require_within(workspace.stored(key).size)
        except ValueError as error:
            raise Invalid(f"It cannot be outlined: {error}.") from None
        return [ring.tolist() for ring in outliner()(pixels_of(workspace.picture(key)), prompt.box, prompt.clicks)]

    @router.post("/images/{key}/outline")
    async def outline(key: str, prompt: Prompt) -> dict[str, list[list[list[float]]]]:
        return {"outline": await asyncio.wrap_future(thread.submit(rings, key, prompt))}

    return router
