"""The live page's server: static files, and JSON routes for the current session."""

import socket
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import Body, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic_core import to_json

from ghnorth.environment.tools.tool import Refusal
from ghnorth.errors import InputError, ServerError
from ghnorth.messages import ToolSchema
from ghnorth.models.backends.servers import probe_servers
from ghnorth.models.interface import MOCK_MODEL_NAME
from ghnorth.text import replace_unprintable
from ghnorth.trace import FaultInjected, Review
from ghnorth.web.live import LiveSession
from ghnorth.web.pacing import Pace
from ghnorth.web.run_options import FAULT_BUTTONS, RunForm, RunOptions
from ghnorth.web.session import Session
from ghnorth.web.stored import RunCatalog, StoredSession
from ghnorth.web.view import Json
from ghnorth_sim.settings_model import MAX_DAYS

LOOPBACK_HOST = "127.0.0.1"
# Explicit, because on Windows `mimetypes` reads the registry, whose entries are often wrong.
STATIC_MEDIA_TYPES = {"index.html": "text/html", "page.css": "text/css"} | dict.fromkeys(
    ("page.js", "controls.js", "dom.js", "house.js", "server.js", "trace.js"), "text/javascript"
)
STATIC_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}
TextBody = Annotated[str, Body(embed=True, pattern=r"\S", max_length=2000)]


async def check_same_origin(request: Request) -> None:
    """Reject a foreign Host or Origin, because any open site can send requests to 127.0.0.1."""
    host = request.headers.get("host", "").lower()
    if host.partition(":")[0] not in (LOOPBACK_HOST, "localhost"):
        raise HTTPException(403, f"Open the page at {LOOPBACK_HOST} or localhost.")
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        raise HTTPException(403, "Cross-origin requests are not allowed.")


def create_app(
    options: RunOptions,
    output_directory: Path | None = None,
    stored_directories: Iterable[Path] = (),
) -> FastAPI:
    app = FastAPI(openapi_url=None, dependencies=[Depends(check_same_origin)])
    catalog, current_form = RunCatalog(stored_directories), options.initial_form
    session: Session = LiveSession(options.build_experiment(current_form))

    def get_session(run: str = "") -> Session:
        """Return the current session. Raise InputError if `run` is the ID of another session."""
        if run not in ("", (active_session := session).id):
            raise InputError("That run has been replaced by another, so nothing was done.")
        return active_session

    def get_live_session(run: str = "") -> LiveSession:
        if not isinstance(active_session := get_session(run), LiveSession):
            raise InputError("A stored run cannot be changed. Start a new run to intervene.")
        return active_session

    def replace_session(new_session: Session, form: RunForm) -> None:
        nonlocal session, current_form
        old_session, session, current_form = session, new_session, form
        old_session.stop()

    @app.exception_handler(InputError)
    @app.exception_handler(Refusal)
    @app.exception_handler(ServerError)
    @app.exception_handler(RequestValidationError)
    async def handle_error(_: Request, error: Exception) -> Response:
        message = str(error)
        if isinstance(error, RequestValidationError):
            message = "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
        return JSONResponse({"detail": replace_unprintable(message)}, 400)

    @app.get("/health")
    async def get_health() -> Json:
        controller = session.spec.controller
        return {
            "status": "error" if session.error_message else "ok",
            "run": session.status,
            "model": controller.model and controller.model.name,
            "tool_backend": controller.settings.get("backend", "direct"),
            "problem": session.error_message,
        }

    @app.get("/tools")
    async def get_tools() -> list[ToolSchema]:
        toolbox = session.tools if isinstance(session, LiveSession) else None
        return list(toolbox.schemas if toolbox else session.run.tool_schemas)

    @app.get("/outbox")
    async def get_outbox() -> list[Json]:
        return session.log.outbox[:]

    @app.get("/menu")
    async def get_menu() -> Json:
        return options.choices | {"breaks": FAULT_BUTTONS}

    @app.get("/stored")
    def list_stored_runs() -> dict[str, str]:
        return {name: run.description for name, run in catalog.runs.items()}

    @app.get("/models")
    def list_models() -> list[str]:
        return [
            MOCK_MODEL_NAME,
            *(model.name for server in probe_servers() for model in server.models),
        ]

    @app.get("/state")
    def get_state(run: str = "", since: Annotated[int, Query(ge=0)] = 0) -> Response:
        """Return the page state. If `run` is the current ID, omit the first `since` log lines."""
        active_session, form = session, current_form
        payload = active_session.get_state(since if run == active_session.id else 0) | {
            "picked": form
        }
        return Response(to_json(payload, inf_nan_mode="null"), media_type="application/json")

    @app.post("/start", dependencies=[Depends(get_session)])
    def start_run(form: RunForm) -> None:
        replace_session(LiveSession(options.build_experiment(form)), form)

    @app.post("/open", dependencies=[Depends(get_session)])
    def open_stored_run(
        stored: Annotated[str, Body()], beside: Annotated[str, Body()] = "cron"
    ) -> None:
        spec, trace = catalog.load_run(stored)
        new_session = StoredSession(spec, options.build_baseline_spec(spec, beside), trace)
        replace_session(new_session, current_form.model_copy(update={"beside": beside}))

    @app.post("/step")
    def set_pace(pace: Annotated[Pace, Body(embed=True)], run: str = "") -> None:
        get_session(run).pacer.set_pace(pace)

    @app.post("/cancel")
    def cancel_model_request(run: str = "") -> None:
        get_live_session(run).cancel_model_request()

    @app.post("/ask")
    def submit_chat_request(text: TextBody, run: str = "") -> None:
        get_live_session(run).submit_chat_request(text)

    @app.post("/note")
    def inject_note(
        text: TextBody, days: Annotated[float, Body(gt=0, le=MAX_DAYS)] = 3, run: str = ""
    ) -> None:
        get_live_session(run).inject_note(text, days)

    @app.post("/review")
    def submit_review(review: Review, run: str = "") -> None:
        get_live_session(run).submit_review(review)

    @app.post("/break")
    def inject_fault(fault: FaultInjected, run: str = "") -> None:
        get_live_session(run).inject_fault(fault)

    @app.post("/save")
    def save_results(run: str = "") -> Json:
        directory = get_live_session(run).save_results(output_directory)
        catalog.add_directory(directory, directory.name)
        return {"folder": str(directory)}

    @app.get("/")
    @app.get("/{name}")
    def get_static_file(name: str = "index.html") -> Response:
        if name not in STATIC_MEDIA_TYPES:
            raise HTTPException(404)
        content = (files("ghnorth.web") / "static" / name).read_bytes()
        return Response(content, headers=STATIC_HEADERS, media_type=STATIC_MEDIA_TYPES[name])

    return app


def serve_on_loopback(app: FastAPI, port: int) -> None:
    try:
        listener = socket.create_server((LOOPBACK_HOST, port))
    except OSError:
        raise InputError(f"Port {port} is in use or not allowed. Choose another --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(
            f"Open http://{LOOPBACK_HOST}:{listener.getsockname()[1]}/ (Ctrl+C stops)", flush=True
        )
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])
