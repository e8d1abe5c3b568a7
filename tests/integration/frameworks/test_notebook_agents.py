"""The OpenAI Agents SDK in a real Jupyter kernel, whose thread already runs an event loop."""

from support.notebooks import execute_cells
from support.runs import ROOT

SYNCHRONOUS_AGENT = """
def synchronous_agent(greenhouse, bridge):
    client = AsyncOpenAI(base_url=bridge.base_url, api_key=bridge.api_key)
    model = OpenAIChatCompletionsModel("ghnorth", client)
    tools = [function_tool(function) for function in bridge.tools]
    agent = Agent("grower", instructions=bridge.instructions, model=model, tools=tools)
    return Runner.run_sync(agent, greenhouse.task, max_turns=None).final_output
"""


def test_openai_agents_in_jupyter_kernel_match_built_in_agent():
    output = execute_cells(
        (ROOT / "examples/with_openai_agents.py").read_text(encoding="utf-8"),
        SYNCHRONOUS_AGENT,
        "import ghnorth\n"
        "controllers = ['agent', openai_agent, synchronous_agent]\n"
        "metrics = ghnorth.compare(controllers, model='stand-in', days=2, seeds=1).metrics",
        "print((metrics.turns > 0).sum(), metrics.profit.nunique(), metrics.turns.nunique())",
    )
    assert output == "3 1 1\n"
