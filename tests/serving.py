"""A scripted model behind the app."""

import io
import socket
import threading
from contextlib import contextmanager

import uvicorn
from helpers import Scripted, noise
from PIL import Image

from dinodental.arguments.serving import ServeArguments
from dinodental.server.examining import Examiner
from dinodental.server.routes import make_app
from dinodental.workspace.storage import Workspace

TOKEN = "s3cret"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
MARKUP = "<b>x</b></script><i>"
CLASSES = ["Caries", MARKUP, "35", "36", "37"]
TEETH = [([20, 100, 120, 200], 3, 0.95), ([130, 100, 230, 200], 4, 0.95)]
LESIONS = [([40, 110, 60, 130], 0, 0.9), ([150, 110, 170, 130], 1, 0.6), ([172, 111, 192, 131], 0, 0.2)]


def examiner_of(model):
    return Examiner(model, model if model.finds_teeth else None, ServeArguments("run"))


def scripted(monkeypatch, mask=None):
    """In any 384 x 288 image it finds the teeth 36 and 37, with two lesions and one below its threshold."""
    return examiner_of(Scripted(monkeypatch, "run", CLASSES, TEETH + LESIONS, mask).model)


def png(seed=0, pixels=None):
    buffer = io.BytesIO()
    Image.fromarray(noise(384, 288, seed) if pixels is None else pixels).save(buffer, "PNG", compress_level=0)
    return buffer.getvalue()


@contextmanager
def listening(examiner, folder, port=0, is_local=True):
    """A real server on the loopback address, in a thread. Yields its port."""
    with (
        socket.create_server(("127.0.0.1", port)) as listener,
        Workspace.opened(folder, examiner and examiner.description) as own,
    ):
        server = uvicorn.Server(uvicorn.Config(make_app(examiner, own, TOKEN, is_local), log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()
