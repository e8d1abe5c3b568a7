"""Timing of a full run through each interactive frontend: Gymnasium, MCP and the live page."""

import asyncio
import json
import subprocess
from contextlib import contextmanager

import httpx
from mcp import Client, StdioServerParameters

import ghnorth
from timing import GHNORTH, allocate_directory, time_function


def time_gymnasium(days):
    env = ghnorth.GreenhouseEnv(days=days)

    def run_episodes():
        for seed in range(20):
            observation, terminated = env.reset(seed=seed)[0], False
            while not terminated:
                observation, _, terminated, _, _ = env.step(15 * (observation["moisture_pct"] < 30))

    return time_function(run_episodes)


def time_mcp(days):
    async def run_client():
        argv = [*GHNORTH[1:], "mcp", "--days", str(days), "--out", allocate_directory()]
        async with Client(StdioServerParameters(command=GHNORTH[0], args=argv)) as client:

            async def call_tool(name, **arguments):
                return (await client.call_tool(name, arguments)).content[0].text

            for _ in range(days):
                for zone, moisture_pct in json.loads(await call_tool("read_moisture")).items():
                    if moisture_pct < 30:
                        await call_tool("irrigate", zone=zone, minutes=15)
                await call_tool("end_round")

    return time_function(lambda: asyncio.run(run_client()))


def time_page(days):
    """Step and poll every round with the same requests as the page."""
    with _start_server(days) as client:

        def step_rounds():
            state, line_count = client.get("/state").json(), 0
            for _ in range(days):
                client.post("/step", json={"pace": "round"}).raise_for_status()
                state["busy"] = True
                while state["busy"]:
                    line_count += len(state["lines"])
                    state = client.get(
                        "/state", params={"run": state["run"], "since": line_count}
                    ).json()

        return time_function(step_rounds)


@contextmanager
def _start_server(days):
    argv = [*GHNORTH, "serve", "--days", str(days), "--port", "0"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            url = server.stdout.readline().split()[1]
            with httpx.Client(base_url=url, trust_env=False) as client:
                client.get("/health")
                yield client
        finally:
            server.terminate()
