"""A cancellable model request that runs in its own thread."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from threading import Thread
from time import monotonic

from ghnorth.messages import Completion
from ghnorth.models.backends.retries import CANCELLATION_TOKEN, CancellationToken
from ghnorth.models.interface import Backend, Request


class PendingRequest:
    def __init__(self, backend: Backend, request: Request) -> None:
        self.reply: Future[Completion] = Future()
        self._token = CancellationToken()
        self._start_time = monotonic()
        # A daemon thread, because a pool thread would block shutdown until the model responds.
        Thread(
            target=self._send_request, args=(backend, request), name="model-request", daemon=True
        ).start()

    @property
    def elapsed_s(self) -> float:
        return monotonic() - self._start_time

    @property
    def retry_message(self) -> str:
        """The error that caused the current retry, or an empty string."""
        return self._token.last_error and f"{self._token.last_error} Retrying."

    def cancel(self) -> bool:
        """Stop the retries, and discard any later reply. Return False if the reply has arrived."""
        self._token.is_cancelled = True
        return self.reply.cancel()

    def _send_request(self, backend: Backend, request: Request) -> None:
        CANCELLATION_TOKEN.set(self._token)
        with suppress(InvalidStateError):
            try:
                completion = backend(request)
            except BaseException as error:  # a custom model function may raise SystemExit
                self.reply.set_exception(error)
            else:
                self.reply.set_result(completion)
