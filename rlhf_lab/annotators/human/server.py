"""The labelling page's web server."""

import asyncio
import base64
import hashlib
import ipaddress
import logging
import re
import secrets
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from pydantic import BaseModel, Field, StringConstraints

from rlhf_lab.annotators.human.queue import Key, QueryQueue, Screen, Side
from rlhf_lab.core.errors import LabError

log = logging.getLogger(__name__)

USUAL_PORT = 8642
MOST_BYTES = 4096  # of a request's body
WATCH_SECONDS = 0.5  # for which /status is held open, unless the run stops first
PAGE = Path(__file__).with_name("page.html").read_text("utf-8")
SCRIPT = hashlib.sha256(re.findall(r"(?s)<script>(.*)</script>", PAGE)[0].encode()).digest()
HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'sha256-{base64.b64encode(SCRIPT).decode()}'; "
        "style-src 'unsafe-inline'; img-src 'self' data:; connect-src 'self'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=60, pattern=r"^[^\x00-\x1f]+$")
]


class Person(BaseModel):
    name: Name


class Choice(Person):
    number: Annotated[int, Field(ge=0, lt=2**62)]
    key: Key


@contextmanager
def serve(
    queue: QueryQueue, host: str, port: int | None, setting: str = "annotator."
) -> Iterator[str]:
    """Yields the page's address. On leaving, open pages are told that it has paused or finished.

    Args:
        queue: The questions.
        host: The address to listen on.
        port: None tries the last one used, then the usual one, then any; 0 skips the usual one.
        setting: What comes before "host" and "port" where a user sets them, for messages.
    """
    with closing(_listen(host, port, queue.log.port, setting)) as listener:
        queue.log.port = listener.getsockname()[1]
        address = ipaddress.ip_address(listener.getsockname()[0])
        names = {"localhost", host.lower()}
        if not address.is_loopback:
            names |= {socket.gethostname().lower()}
            log.warning(f"{setting}host={host} opens the page to your network, unencrypted.")
        app = application(queue, names, any_address=not address.is_loopback)
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        shown = (
            socket.gethostname() if address.is_unspecified else f"[{host}]" if ":" in host else host
        )
        try:
            yield f"http://{shown}:{listener.getsockname()[1]}/?token={queue.log.token}"
        finally:
            if queue.state == "running":
                queue.state = "paused"
            if app.state.watched:
                time.sleep(WATCH_SECONDS)  # a page may be between two requests
            server.should_exit = True
            thread.join()


def application(queue: QueryQueue, hosts: set[str], any_address: bool) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.watched = False

    @app.middleware("http")
    async def guard(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        if reason := _refusal(request, queue.log.token, hosts, any_address):
            response: Response = PlainTextResponse(reason, 403)
        else:
            response = await proceed(request)
        response.headers.update(HEADERS)
        return response

    app.add_exception_handler(
        KeyError, lambda *_: PlainTextResponse("No such question or answer.", 404)
    )
    app.add_exception_handler(LabError, lambda _, error: PlainTextResponse(str(error), 503))

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> Response:
        """FastAPI's own reply repeats the input, and fails if that is NaN."""
        detail = [{key: one[key] for key in ("type", "loc", "msg")} for one in error.errors()]
        return JSONResponse({"detail": detail}, 422)

    @app.get("/")
    def page() -> Response:
        return HTMLResponse(PAGE)

    @app.get("/status")
    async def status(name: Name | None = None) -> Screen:
        """Held open, since browsers slow the timers of a hidden tab, which would miss the end."""
        app.state.watched, until = True, time.monotonic() + WATCH_SECONDS
        while queue.state == "running" and time.monotonic() < until:
            await asyncio.sleep(0.1)
        return await run_in_threadpool(queue.status, name)

    @app.post("/next")
    def screen(person: Person) -> Screen:
        return queue.screen(person.name)

    @app.post("/answer")
    def answer(choice: Choice) -> Screen:
        return queue.answer(choice.name, choice.number, choice.key)

    @app.post("/undo")
    def undo(person: Person) -> Screen:
        return queue.undo(person.name)

    @app.post("/unskip")
    def unskip(person: Person) -> Screen:
        return queue.unskip(person.name)

    @app.get("/clip/{number}/{side}")
    def clip(number: Annotated[int, InPath(ge=0, lt=2**62)], side: Side) -> Response:
        picture = queue.clip(number, side)
        return Response(picture.content, media_type=picture.media_type)

    return app


def _refusal(request: Request, token: str, hosts: set[str], any_address: bool) -> str | None:
    """Any port is accepted, so that the page works through an SSH tunnel."""
    host = request.headers.get("host", "").lower()
    name = re.sub(r":\d+$", "", host).strip("[]")
    known = name in hosts
    with suppress(ValueError):  # unlike a name, an address cannot be pointed here by another site
        known |= ipaddress.ip_address(name).is_loopback or any_address
    if not known:
        return "This host name is not the run's."
    if request.headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        return "Requests from other sites are refused."
    if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
        return "Open the whole address that the run printed, with its token."
    size = request.headers.get("content-length", "0")
    if "transfer-encoding" in request.headers or int(size) > MOST_BYTES:
        return "This request is too large."
    return None


def _listen(host: str, port: int | None, last: int | None, setting: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    *preferred, fallback = [port] if port else [last, USUAL_PORT if port is None else None, 0]
    for one in filter(None, preferred):
        with suppress(OSError):
            return socket.create_server((host, one), family=family)
        if one == last:
            log.warning(f"Port {last} is taken, so pages that are open need the new address.")
    try:
        return socket.create_server((host, fallback), family=family)
    except OSError as error:
        raise LabError(
            f"The page cannot be served at {host}, port {port or 'any'} ({error.strerror}). "
            f"Set another {setting}port or {setting}host."
        ) from error
