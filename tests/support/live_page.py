"""Test drivers of the live page: an in-process HTTP client, and a server for browser tests."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from fastapi.testclient import TestClient

from ghnorth.specs.request import ExperimentRequest
from ghnorth.web.app import create_app
from ghnorth.web.run_options import RunOptions


class PageClient(TestClient):
    def __init__(
        self,
        scenario="baseline",
        controller="agent",
        days=4,
        seed=0,
        model=None,
        set=None,
        stored=(),
        **form,
    ):
        request = ExperimentRequest.from_options(
            command="serve",
            scenarios=scenario,
            controllers=controller,
            days=days,
            seeds=[seed],
            model=model,
            set=set,
        )
        app = create_app(RunOptions(request), Path("out"), map(Path, stored))
        super().__init__(app, "http://127.0.0.1:8000")
        if form:
            self.post_and_wait(
                "/start",
                scenario=scenario,
                controller=controller,
                seed=seed,
                model=model or "",
                **form,
            )

    def wait_until(self, predicate):
        for _ in range(6000):
            if predicate(state := self.get("/state").json()):
                return state
            time.sleep(0.01)
        raise TimeoutError(state)

    def post_and_wait(self, path, **body):
        response = self.post(path, json=body)
        assert response.status_code == 200, response.text
        return self.wait_until(lambda state: not state["busy"])

    def post_expecting_error(self, path, **body):
        response = self.post(path, json=body)
        assert response.status_code == 400
        return response.json()["detail"]


def get_line_leads(state, event):
    return [line["lead"] for line in state["lines"] if line["event"] == event]


def get_line_texts(state, event):
    return [line["text"] for line in state["lines"] if line["event"] == event]


@contextmanager
def serve_page(*arguments):
    command = [sys.executable, "-m", "ghnorth", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.terminate()


def find_button(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def click_button(page, name):
    find_button(page, name).click()
