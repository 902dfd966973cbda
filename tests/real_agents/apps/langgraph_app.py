"""LangGraph: a loop between a model and its file tools."""

import os
import sys

from files import read_file, write_file
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

TOOLS = [read_file, write_file]


def think(state: MessagesState) -> dict[str, list[BaseMessage]]:
    model = ChatOpenAI(model=os.environ["AGENTTEST_MODEL"]).bind_tools(TOOLS)
    return {"messages": [model.invoke([SystemMessage("Do the task with your tools."), *state["messages"]])]}


def answer(prompt: str) -> str:
    graph = StateGraph(MessagesState)
    graph.add_node("think", think)
    graph.add_node("tools", ToolNode(TOOLS))
    graph.add_edge(START, "think")
    graph.add_conditional_edges("think", tools_condition)
    graph.add_edge("tools", "think")
    return str(graph.compile().invoke({"messages": [HumanMessage(prompt)]})["messages"][-1].content)


if __name__ == "__main__":
    print(answer(sys.argv[1]))
