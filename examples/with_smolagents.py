"""A smolagents agent as the controller. It needs: pip install 'smolagents[openai]'."""

from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool


def smolagents_agent(greenhouse, bridge):
    model = OpenAIModel("ghnorth", api_base=bridge.base_url, api_key=bridge.api_key)
    tools = [tool(function) for function in bridge.tools]
    agent = ToolCallingAgent(
        tools, model, instructions=bridge.instructions, verbosity_level=LogLevel.OFF
    )
    return agent.run(greenhouse.task, max_steps=1000)  # ghnorth's max_turns ends a round sooner
