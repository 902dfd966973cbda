"""One real run with a little of everything that the HTML page shows."""

from functools import cache

from support.project import Project
from support.upstream import Upstream, completion

WILD = "</script></pre><img src=x onerror=\"document.title='owned'\"><!-- {{ 7 * 7 }}"
AGENT = f"""
    if PROMPT == "wild":
        event("route", route={WILD!r})
        open("<b>\\x1b.txt", "w").write("<i>\\n")
        chat({WILD!r} + "\\ud800\\0", [{WILD!r}])
        sys.stdout.buffer.write({WILD!r}.encode() + b"\\0\\x1b[31m\\xff")
        sys.stderr.buffer.write(b"<u>\\xfe")
    elif PROMPT == "flood":
        print("line\\n" * 200_000)
    elif PROMPT == "edit":
        loop(file_write=lambda path, text: open(path, "w").write(text) and "saved it")
    else:
        print(chat(PROMPT + open(__file__ + ".suffix").read() * (PROMPT == "missed"))["content"])
"""


def _model():
    flips = iter(["tails", "heads", "heads"])

    def reply(request):
        messages = request.json["messages"]
        prompt = messages[0]["content"]
        if prompt == "edit" and len(messages) == 1:
            return completion(calls=[("file_write", {"path": "a.sql", "text": "new = 2\n"})])
        if prompt.startswith(WILD):
            return completion(prompt, calls=[(WILD, {WILD: prompt})])
        return completion(next(flips) if prompt == "coin" else 'It\'s "done".')

    return reply


@cache
def build(root):
    """The run is in `run`, and its page is `page.html`. Test modules share it, so change only copies."""
    project, upstream = Project(root), Upstream()
    upstream.answer(_model())
    agent = project.agent(AGENT)
    project.write("agent.py.suffix", "-yesterday")
    models = [{**upstream.models[0], "price": {"input": 1000, "output": 1000}}]
    project.suite(
        agent, *({"name": name, "prompt": name} for name in ("replayed", "missed")), name="old", models=models
    )
    project.ok("run")
    project.ok("promote", "--all")
    project.write("agent.py.suffix", "-today")
    files = [{"path": "a.sql", "content": "-- old\n"}]
    project.suite(
        agent,
        {"name": "edits", "prompt": "edit", "setup": {"files": files}},
        {"name": "<b>wild", "prompt": "wild", "expect": {"output_contains": "<needle>"}},
        {"name": "flood", "prompt": "flood"},
        {
            "name": "coin",
            "prompt": "coin",
            "repeat": 3,
            "min_pass_rate": 0.6,
            "expect": {"output_contains": "heads"},
        },
        {"name": "later", "skip": "not <em>today"},
        models=models,
    )
    project.suite(agent, {"name": "both"}, name="pair", models=[*models, {**models[0], "name": "other"}])
    result = project.cli("run", "--out", "run")
    upstream.stop()
    assert result.code == 1, result.text
    project.ok("show", "run", "--html", "page.html")
    return project
