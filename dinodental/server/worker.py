"""The one thread that decodes and predicts, so that memory holds one image however many are waiting."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

from fastapi import Depends, File, HTTPException, Request, UploadFile

from dinodental.server.examining import read_upload
from dinodental.server.guards import MEGABYTES
from dinodental.workspace.format import plain_name


async def _one_image(
    request: Request,
    image: Annotated[UploadFile, File(description=f"A photo, radiograph or DICOM file of up to {MEGABYTES} MB")],
) -> UploadFile:
    """Of several parts with one name, FastAPI would take the last and say nothing."""
    if (count := len((await request.form()).getlist("image"))) > 1:
        raise HTTPException(422, f"The request has {count} parts named image. Send each image in a request of its own.")
    return image


Upload = Annotated[UploadFile, Depends(_one_image)]


class Worker:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "model")

    async def run[R](self, work: Callable[[], R]) -> R:
        return await asyncio.wrap_future(self.thread.submit(work))

    async def decode[I, R](self, upload: UploadFile, read: Callable[[Path, str], I], work: Callable[[I], R]) -> R:
        """Runs ``work`` on the upload's image, as ``read`` gives it."""
        return await self.run(lambda: work(read_upload(upload.file, plain_name(upload.filename or ""), read)))
