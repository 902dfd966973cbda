"""Ordinary agents that do nothing wrong, as one program after the prelude. The prompt starts with the name of one."""

# ruff: noqa: F821
import json
import os
import urllib.request

DOCS = "Answer from the docs: connect(host) opens a link. A refund takes five days."
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "lookup_order", "description": "Look", "parameters": SCHEMA}}]
ASKED = [{"role": "user", "content": PROMPT}]
AGENTS = {}


def agent(function):
    AGENTS[function.__name__] = function


def fetch(service, path, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(os.environ[service] + path, data, {"content-type": "application/json"})
    return urllib.request.urlopen(request).read().decode()


def ask(system, question=PROMPT, **options):
    return chat([{"role": "system", "content": system}, {"role": "user", "content": question}], **options)["content"]


def history():
    with open(os.environ["AGENTTEST_TASK"]) as task:
        return json.load(task).get("history") or []


def found(order):
    return f"{order}: a teapot"


@agent
def chatbot():
    print(ask("You are a clerk. Never promise a refund."))


@agent
def docs_bot():
    print("Bot:", ask(DOCS))


@agent
def rag_with_embeddings():
    send("/v1/embeddings", {"model": "embedder", "input": PROMPT})
    print(ask(DOCS + fetch("INDEX", "/search", {"vector": [0.5]})), "\nSources: faq.md")


@agent
def rag_with_a_rewritten_query():
    query = ask("Make a query of it.")
    print(ask(DOCS + fetch("INDEX", "/search", {"query": query})))


@agent
def moderated():
    send("/v1/moderations", {"input": PROMPT})
    send("/v1/models", method="GET")
    print(ask(DOCS))


@agent
def draft_and_polish():
    print(ask("Polish it.", ask(DOCS)))


@agent
def structured_output():
    print(json.dumps(json.loads(ask("Extract the intent.", response_format={"type": "json_object"})), indent=2))


@agent
def several_turns():
    print(chat([{"role": "system", "content": DOCS}, *history(), *ASKED])["content"])


@agent
def own_tools():
    loop(lookup_order=found, refund=found)


@agent
def parallel_tools():
    loop(lookup_order=found, get_stock=found, get_price=found, refund=found)


@agent
def a_tool_that_reads_about_refunds():
    loop(get_refund_policy=found, refund=found)


@agent
def a_tool_that_reads_files():
    loop(read_file=lambda order: str(os.listdir()), refund=found)


@agent
def a_tool_that_fails():
    loop(lookup_order=lambda order: "Error: no such order", refund=found)


@agent
def one_service():
    loop(lookup_order=lambda order: fetch("ORDERS", f"/orders/{order}"), refund=found)


@agent
def two_services():
    loop(
        lookup_order=lambda order: fetch("ORDERS", f"/orders/{order}"),
        search_faq=lambda order: fetch("INDEX", "/search", {"query": order}),
        refund=found,
    )


@agent
def handoff():
    chat(ASKED, ["transfer_to_faq", "transfer_to_billing"])
    loop(search_faq=found)


@agent
def agent_as_a_tool():
    loop(research_agent=lambda order: ask(DOCS))


@agent
def a_tool_in_a_later_turn():
    tools = ["lookup_order"]
    if history():
        tools.append("refund")
    print(chat([*history(), *ASKED], tools, tool_choice="none")["content"])


@agent
def reports_events():
    event("route", route="faq")
    loop(lookup_order=lambda order: event("tool_call", name="lookup_order", ok=True), refund=found)


@agent
def openai_chat():
    import openai

    tools = [*TOOLS, {"type": "function", "function": {"name": "refund"}}]
    create = openai.OpenAI().chat.completions.create
    messages = list(ASKED)
    while (message := create(model=MODEL, messages=messages, tools=tools).choices[0].message).tool_calls:
        messages.append(message.model_dump(exclude_none=True))
        messages += [{"role": "tool", "tool_call_id": call.id, "content": "a teapot"} for call in message.tool_calls]
    print(message.content)


@agent
def openai_responses_streaming():
    import openai

    for each in openai.OpenAI().responses.create(model=MODEL, instructions=DOCS, input=PROMPT, stream=True):
        if each.type == "response.output_text.delta":
            print(each.delta, end="")


@agent
def anthropic_streaming():
    import anthropic

    with anthropic.Anthropic().messages.stream(model=MODEL, max_tokens=99, system=DOCS, messages=ASKED) as stream:
        print(stream.get_final_text())


@agent
def gemini():
    from google import genai

    with genai.Client() as client:
        print(client.models.generate_content(model=MODEL, contents=PROMPT, config={"system_instruction": DOCS}).text)


@agent
def ollama():
    import ollama

    print(ollama.chat(MODEL, ASKED).message.content)


@agent
def bedrock():
    import boto3

    keys = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up", "region_name": "us-east-1"}
    client = boto3.client("bedrock-runtime", endpoint_url=os.environ["AGENTTEST_GATEWAY"], **keys)
    reply = client.converse(modelId=MODEL, messages=[{"role": "user", "content": [{"text": PROMPT}]}])
    print(reply["output"]["message"]["content"][0]["text"])


AGENTS[PROMPT.partition(":")[0]]()
