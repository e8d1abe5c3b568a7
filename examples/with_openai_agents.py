"""An agent of the OpenAI Agents SDK as the controller. It needs: pip install openai-agents."""

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI


async def openai_agent(greenhouse, bridge):
    tools = [function_tool(function) for function in bridge.tools]
    config = RunConfig(tracing_disabled=True, tool_not_found_behavior="return_error_to_model")
    async with AsyncOpenAI(base_url=bridge.base_url, api_key=bridge.api_key) as client:
        model = OpenAIChatCompletionsModel("ghnorth", client)
        agent = Agent("grower", instructions=bridge.instructions, model=model, tools=tools)
        result = await Runner.run(agent, greenhouse.task, max_turns=None, run_config=config)
    return result.final_output
