"""A loopback HTTP server for OpenAI chat requests, authenticated with a random API key."""

import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any
from urllib.request import getproxies_environment

Json = dict[str, Any]
HOST = "127.0.0.1"
CHAT_PATH = "/v1/chat/completions"
MAX_REQUEST_BYTES = 20_000_000
SHUTDOWN_POLL_S = 0.02


class BadRequestError(Exception):
    """A rejected request. The client receives the message and the HTTP `status`."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class LoopbackServer(ThreadingTCPServer):
    """A server on 127.0.0.1. `handle_body` returns a response body and its content type."""

    daemon_threads = True  # so that Ctrl-C does not wait for a model
    request_queue_size = 128

    def __init__(self, handle_body: Callable[[bytes], tuple[str, str]]) -> None:
        super().__init__((HOST, 0), _Handler)
        self.handle_body = handle_body
        self.base_url = f"http://{HOST}:{self.server_address[1]}/v1"
        self.api_key = secrets.token_urlsafe(32)


@contextmanager
def serve_loopback(handle_body: Callable[[bytes], tuple[str, str]]) -> Iterator[LoopbackServer]:
    _bypass_proxies()
    with LoopbackServer(handle_body) as server:
        Thread(target=server.serve_forever, args=[SHUTDOWN_POLL_S], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _bypass_proxies() -> None:
    """Exempt 127.0.0.1 from any proxy, or a framework would send the key and the prompt there."""
    proxies = getproxies_environment()
    no_proxy = proxies.pop("no", "")
    if proxies and no_proxy != "*" and HOST not in no_proxy.split(","):
        os.environ["no_proxy"] = f"{no_proxy},{HOST}".lstrip(",")  # lower case takes precedence


class _Handler(BaseHTTPRequestHandler):
    server: LoopbackServer
    disable_nagle_algorithm = True
    timeout = 60  # seconds, for an idle client

    def do_POST(self) -> None:
        try:
            status, (text, content_type) = 200, self.server.handle_body(self._read_validated_body())
        except BadRequestError as error:
            payload = {"message": str(error), "type": "invalid_request_error"}
            status, text, content_type = (
                error.status,
                json.dumps({"error": payload}),
                "application/json",
            )
        with suppress(ConnectionError):  # the client has disconnected
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    do_GET = do_POST

    def _read_validated_body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or len(length) > 12 or int(length) > MAX_REQUEST_BYTES:
            raise BadRequestError(f"Content-Length must be at most {MAX_REQUEST_BYTES:,}.", 413)
        body = self.rfile.read(int(length))  # an unread body could reset the connection
        authorization = self.headers.get("Authorization", "").encode()
        if not secrets.compare_digest(authorization, f"Bearer {self.server.api_key}".encode()):
            raise BadRequestError("Invalid API key. Pass bridge.api_key to the client.", 401)
        if (self.command, self.path) != ("POST", CHAT_PATH):
            raise BadRequestError(
                f"Only POST {CHAT_PATH} is served. Set your framework to Chat Completions.", 404
            )
        return body

    def log_message(self, *_: object) -> None:
        """Requests are in the trace, so they are not printed."""
