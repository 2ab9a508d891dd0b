"""From the arguments of ``serve`` to a listening server."""

import os
import re
import secrets
import socket
from contextlib import ExitStack
from pathlib import Path

import uvicorn

from dinodental.arguments.serving import ServeArguments
from dinodental.console import say, warn
from dinodental.errors import UserError, require_detectron2
from dinodental.server.clinic.service import check_options
from dinodental.server.examining import Examiner
from dinodental.server.routes import make_app
from dinodental.server.serving import open_examiner
from dinodental.structures.task_names import DETECT
from dinodental.workspace.storage import Workspace

LOOPBACK = "127.0.0.1"
TOKEN_VARIABLE = "DINODENTAL_TOKEN"
SHUTDOWN_SECONDS = 10  # for the requests in hand


def _given_examiner(arguments: ServeArguments) -> Examiner | None:
    if arguments.run:
        return open_examiner(arguments)
    if not arguments.workspace:
        raise UserError("Give a RUN to serve, or --workspace DIR to label images by hand.")
    if arguments.teeth or arguments.send:
        raise UserError(
            f"{'--teeth' if arguments.teeth else '--send'}: needs a RUN to serve. Give one, or leave it out."
        )
    return None


def _require_recipe(name: str | Path) -> None:
    require_detectron2("--config: training needs PyTorch")
    from dinodental.config import find_config, load_config

    load_config(find_config(name, DETECT))


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise UserError(f"{TOKEN_VARIABLE}: should be 16 or more letters, digits and dashes. Change or unset it.")
    return token


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise UserError(f"{host}:{port}: cannot be listened on ({cause}). Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms for an ACK
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def run_server(arguments: ServeArguments) -> None:
    """Returns when the user stops it."""
    token = _token()
    with _listen(arguments.host or LOOPBACK, arguments.port) as listener:
        examiner = _given_examiner(arguments)
        if arguments.config:
            _require_recipe(arguments.config)
        folder = Path(arguments.workspace or Path("workspaces", examiner.name if examiner else ""))
        check_options(arguments, folder)
        with Workspace.opened(folder, examiner.description if examiner else None) as workspace, ExitStack() as parts:
            app = make_app(examiner, workspace, token, not arguments.host, arguments)
            parts.enter_context(app.state.clinic.running(arguments))
            parts.enter_context(app.state.loop.running())
            config = uvicorn.Config(
                app,
                log_level="warning",  # the access log would hold the token
                ws="none",
                proxy_headers=False,
                timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            )
            say(f"Images and corrections are kept in {folder}, which holds {len(workspace.entries())} so far.")
            if arguments.host:
                warn("--host: the connection is not encrypted. Use it on a network that you trust.")
                say(f"Token: {token}")
            say(f"Open {_address(listener)}?token={token} in a browser. Ctrl-C stops the app.")
            uvicorn.Server(config).run([listener])
