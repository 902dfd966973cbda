"""A small coding agent, to have something real to test. Usage: python agent.py PROMPT

It routes the request by keyword, checks what the caller says against the files, puts those into the message, and runs
a tool loop against OpenAI Chat Completions at $OPENAI_BASE_URL with the model $AGENTTEST_MODEL. It needs only the
standard library. The same prompt and files always give the same requests, which is what lets a tape replay.
"""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

MAX_TURNS = 8
MAX_TOKENS = 1024
MAX_INLINE_BYTES = 8000  # A larger file is left for file_read.

KEYWORDS = {
    "explain": {"explain", "describe", "critique", "review", "summarize"},
    "edit": {"edit", "change", "add", "rename", "write", "create", "delete", "remove", "fix"},
    "debug": {"debug", "why", "bug", "crash", "crashes", "fails", "failing", "traceback"},
}
CREATING = {"add", "create", "rename", "write"}  # Such a request may name what does not exist yet.
FAMILIES = {"explain": "investigation", "edit": "modification", "debug": "investigation"}
INSTRUCTIONS = {
    "explain": "You review Python code. Be brief and accurate. Never change files.",
    "edit": "You are a programmer. Make the change with the tools, then say in one sentence what you did.",
    "debug": "You are a debugger. Find the cause of the problem and state it briefly. Do not change any file.",
}


class AgentError(Exception):
    """The run cannot go on."""


def emit(event_type: str, **fields: object) -> None:
    """Tell the test runner what happened. Outside a test there is no events file, and this does nothing."""
    if path := os.environ.get("AGENTTEST_EVENTS"):
        with open(path, "a", encoding="utf-8") as events:
            events.write(json.dumps({"type": event_type, **fields}) + "\n")


def best_routes(text: str) -> list[str]:
    """The routes with the most keywords in the text; none when it has no keyword. `debug.py` is not a keyword."""
    words = set(split_words(text.lower()))
    scores = {route: len(words & keywords) for route, keywords in KEYWORDS.items()}
    return [route for route, score in scores.items() if score == max(scores.values()) > 0]


def split_words(text: str) -> list[str]:
    """Words and file paths, in order and without repeats."""
    return list(dict.fromkeys(word.rstrip(".") for word in re.findall(r"[\w./-]+", text)))


def choose_route(request: str) -> tuple[str, str]:
    """Return the route and what decided it. On a tie, ask rather than guess."""
    routes = best_routes(request)
    if not routes:
        return "explain", "default"
    if len(routes) == 1:
        return routes[0], "keywords"
    question = f"Should I {' or '.join(routes)}?"
    print(question, file=sys.stderr)
    emit("interaction", kind="clarify", text=question, blocking=True)
    try:
        answer = json.loads(sys.stdin.readline())
        routes = best_routes(f"{answer.get('action', '')} {answer.get('text', '')}")
    except (ValueError, AttributeError):
        raise AgentError('expected an answer on stdin, such as {"action": "answer", "text": "explain"}') from None
    if len(routes) != 1:
        raise AgentError(f"the answer did not settle the question: {question}")
    return routes[0], "clarification"


def confined(path: str) -> Path:
    """The path, provided that it stays in the working folder once links are followed."""
    if not Path(os.path.realpath(path)).is_relative_to(Path.cwd()):
        raise ValueError(f"{path} is outside the working folder")
    return Path(path)


def file_read(path: str) -> str:
    return confined(path).read_text(encoding="utf-8")


def file_write(path: str, content: str) -> str:
    target, data = confined(path), str.encode(content)  # Bad content must fail before the file is emptied.
    target.resolve().parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    return f"wrote {path}"


def file_delete(path: str) -> str:
    confined(path).unlink()
    return f"deleted {path}"


def compile_check(path: str) -> str:
    target = Path(path)
    command = [sys.executable, "-m", "py_compile", f"./{target.name}"]
    done = subprocess.run(command, cwd=target.parent, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr.strip())
    return f"{path} compiles"


# Name: the function, its description, its parameters (all strings).
TOOLS: dict[str, tuple[Any, str, list[str]]] = {
    "file_read": (file_read, "Read a file.", ["path"]),
    "file_write": (file_write, "Create or replace a file.", ["path", "content"]),
    "file_delete": (file_delete, "Delete a file.", ["path"]),
    "compile_check": (compile_check, "Check that a Python file compiles.", ["path"]),
}


def tool_schema(name: str) -> Json:
    _, description, keys = TOOLS[name]
    parameters = {"type": "object", "properties": {key: {"type": "string"} for key in keys}, "required": keys}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def content_of(path: object) -> bytes | None:
    """The bytes of a file in the working folder, or None when there is no such file."""
    try:
        return confined(str(path)).read_bytes()
    except (OSError, ValueError):
        return None


def tools_for(request: str) -> list[str]:
    return [name for name in TOOLS if name != "compile_check" or "compile" in request.lower()]


def permit(name: str, args: Json, route: str, request: str) -> None:
    """The instructions only ask the model to behave. This holds whatever it does."""
    if name not in tools_for(request):
        raise ValueError(f"there is no tool named {name}")
    if name in ("file_write", "file_delete") and route != "edit":
        raise ValueError(f"{name} is refused: this request is read-only")
    if name == "compile_check" and args.get("path") not in split_words(request):
        raise ValueError("only a file that the request names may be compiled")


def run_tool(call: Json, route: str, request: str, originals: dict[str, bytes | None]) -> str:
    """Run one call, first noting in `originals` what its file held. A failure goes back to the model as text."""
    name, started, ok = call["function"]["name"], time.monotonic(), False
    args: Json = {}
    try:
        args = dict(json.loads(call["function"]["arguments"]))
        permit(name, args, route, request)
        if "path" in args:
            originals.setdefault(os.path.realpath(args["path"]), content_of(args["path"]))
        result, ok = str(TOOLS[name][0](**args)), True
    except (OSError, TypeError, ValueError) as error:
        result = f"error: {error}"
    duration_ms = round((time.monotonic() - started) * 1000)
    emit("tool_call", name=name, args=args, id=call["id"], ok=ok, duration_ms=duration_ms)
    return result


def false_premise(request: str, attached: list[str]) -> str | None:
    """A file that the request names and that is not there, or a `function()` that its Python files never mention."""
    if CREATING & set(split_words(request.lower())):
        return None
    words = [word for word in split_words(request) if word not in attached]
    files = [word for word in words if re.search(r"\w\.(py|md|txt|json|toml|ya?ml)$", word)]
    for file in files:
        if not os.path.isfile(file):
            return f"{file} does not exist"
    sources = {file: data for file in files if file.endswith(".py") and (data := content_of(file))}
    for name in re.findall(r"(\w+)\(\)", request):
        if sources and not any(re.search(rf"\b{name}\b".encode(), data) for data in sources.values()):
            return f"there is no {name}() in {' or '.join(sources)}"
    return None


def check_facts(facts: object) -> list[Json]:
    """Look up each fact of the form `FILE sets NAME = VALUE`. Any other is left to the model."""
    findings = []
    for fact in facts if isinstance(facts, list) else []:
        if claim := re.fullmatch(r"(\S+) sets (\w+) = (.+)", str(fact)):
            file, name, value = claim.groups()
            finding = {"fact": fact, "verdict": "unsupported"}
            for number, line in enumerate((content_of(file) or b"").decode(errors="replace").split("\n"), 1):
                if found := re.match(rf"{name}\s*=([^#]+)", line):
                    verdict = "confirmed" if found[1].strip() == value else "contradicted"
                    finding |= {"verdict": verdict, "found": line.strip(), "pointer": f"{file}:{number}"}
            findings.append(finding)
    return findings


def with_inline_files(prompt: str, request: str) -> str:
    """The prompt, after each small text file that the request names and the prompt does not already carry."""
    parts = []
    for word in split_words(request):
        data = content_of(word) if os.path.isfile(word) else None
        if data and len(data) <= MAX_INLINE_BYTES and b"\0" not in data:
            text = data.decode(errors="replace").rstrip()
            if text not in prompt:
                parts.append(f"{word}:\n```\n{text}\n```")
    return "\n\n".join([*parts, prompt])


def chat(messages: list[Json], tool_names: list[str]) -> Json:
    """One model call. Return the assistant's message."""
    url, model = urlsplit(os.environ.get("OPENAI_BASE_URL", "")), os.environ.get("AGENTTEST_MODEL")
    if not url.netloc or not model:
        raise AgentError("set OPENAI_BASE_URL (such as http://localhost:11434/v1) and AGENTTEST_MODEL")
    tools = [tool_schema(name) for name in tool_names]
    body = {"model": model, "messages": messages, "tools": tools, "temperature": 0, "max_tokens": MAX_TOKENS}
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', '-')}"}
    connection = (http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection)(url.netloc)
    try:
        connection.request("POST", url.path.rstrip("/") + "/chat/completions", json.dumps(body), headers)
        reply = connection.getresponse()
        text = reply.read().decode(errors="replace")
        if reply.status != 200:
            raise AgentError(f"the model call failed with HTTP {reply.status}: {text[:500]}")
        return dict(json.loads(text)["choices"][0]["message"])
    except (OSError, http.client.HTTPException, LookupError, TypeError, ValueError) as error:
        raise AgentError(f"the model call failed: {error!r}") from error
    finally:
        connection.close()


def converse(prompt: str, request: str, route: str) -> tuple[str, str]:
    """The tool loop. Return the status and the model's last words."""
    messages: list[Json] = [
        {"role": "system", "content": INSTRUCTIONS[route]},
        {"role": "user", "content": with_inline_files(prompt, request)},
    ]
    originals: dict[str, bytes | None] = {}
    for _ in range(MAX_TURNS):
        message = chat(messages, tools_for(request))
        if not message.get("tool_calls"):
            # Believe the disk, not the model: "Done" with every file as it was is not an edit.
            edited = any(content_of(path) != original for path, original in originals.items())
            return "unverified" if route == "edit" and not edited else "ok", (message.get("content") or "").strip()
        messages.append(message)
        for call in message["tool_calls"]:
            result = run_tool(call, route, request, originals)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    raise AgentError(f"no answer after {MAX_TURNS} model turns")


def run(prompt: str) -> tuple[str, str]:
    """Do the task. Return the status and the answer."""
    # The prompt may end with attached files, whose words must not steer the router. The task file has it bare.
    task_file = os.environ.get("AGENTTEST_TASK")
    task: Json = json.loads(Path(task_file).read_bytes()) if task_file else {"prompt": prompt}
    request, context = task["prompt"], task.get("context") or {}
    route, decided_by = choose_route(request)
    emit("route", route=route, family=FAMILIES[route], decided_by=decided_by)

    findings = check_facts(context.get("facts"))
    checked = [f"Checked against the file: {json.dumps(finding)}" for finding in findings]
    if mistake := false_premise(request, [file["path"] for file in context.get("context_file_contents") or []]):
        status, summary = "failed", mistake  # Asked anyway, a model would make something up.
    else:
        status, summary = converse("\n\n".join([prompt, *checked]), request, route)
    if "JSON" in split_words(request):
        return status, json.dumps({"status": status, "summary": summary, "findings": findings})
    return status, "\n".join([summary, *checked])


def main() -> int:
    if len(sys.argv) != 2:
        print("usage: python agent.py PROMPT", file=sys.stderr)
        return 2
    try:
        status, output = run(sys.argv[1])
    except AgentError as error:
        print(f"error: {error}", file=sys.stderr)
        emit("result", status="failed", output=str(error))
        return 1
    print(output)
    emit("result", status=status, output=output)
    return 1 if status == "failed" else 0


if __name__ == "__main__":
    sys.exit(main())
