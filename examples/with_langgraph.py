"""A LangGraph agent as the controller. It needs: pip install 'langchain[openai]'."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def langgraph_agent(greenhouse, bridge):
    model = ChatOpenAI(model="ghnorth", base_url=bridge.base_url, api_key=bridge.api_key)
    graph = create_agent(model, bridge.tools, system_prompt=bridge.instructions)
    return graph.invoke({"messages": [greenhouse.task]})["messages"][-1].content
