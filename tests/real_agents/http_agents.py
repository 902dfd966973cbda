"""Agents behind HTTP, with no wrapper: each holds a conversation with a scripted model, which is then replayed."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from isolation import isolate
from scripted_model import ScriptedModel

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.project import REPOSITORY, Project

from agenttest.suite.agents import build_agent

FIRST, ANSWER, SECOND = "I am Zoë, and my order is A100.", "Hello Zoë, how can I help?", "Where is it?"
SCRIPT = [{"say": ANSWER}, {"call": [{"name": "order_status", "args": {"id": "A100"}}]}, {"say": "It has shipped."}]
TURNS = [
    {"prompt": FIRST, "expect": {"output_contains": ANSWER, "security": {"tools_must_not_call": "order_status"}}},
    {
        "prompt": SECOND,
        "expect": {
            "output_regex": r"^It has shipped\.$",
            "tools_must_call": "order_status",
            "files_contain": {"path": "last-message.txt", "contains": SECOND},  # written after the reply
        },
    },
]


def agents(install):
    fastapi = {
        "command": [f"{install}/fastapi/bin/uvicorn", "fastapi_app:app", "--app-dir=${project}", "--port=${port}"],
        "http": {
            "ready": "/health",
            "path": "/chat",
            "json": {"message": "${prompt}", "session": "${session}"},
            "output": "text",
        },
    }
    ai_sdk = {
        "command": [f"{install}/node/bin/node", "${project}/ai_sdk_app.mts"],
        "env": {"PORT": "${port}"},
        "http": {"json": {"messages": ["${history}", {"role": "user", "content": "${prompt}"}]}, "output": "delta"},
        "sandbox": {"read": [f"{install}/ai-sdk"]},
    }
    return {"fastapi_app.py": fastapi, "ai_sdk_app.mts": ai_sdk}


def record_and_replay(app, agent, install, folder):
    project = Project(folder / "project")
    shutil.copy(Path(__file__).parent / "apps" / app, project.root)
    (project.root / "node_modules").symlink_to(install / "ai-sdk/node_modules")
    (folder / "workspace").touch()
    with ScriptedModel(build_agent(app, agent), "scripted", folder / "workspace") as model:
        model.play(SCRIPT)
        project.suite(agent, {"turns": TURNS}, models=[{"name": "scripted", "endpoint": model.url}])
        recorded = project.ok("run", "--no-sandbox")
        assert not recorded.case.get("warnings"), recorded.text
        later = model.heard[model.heard.index("A100") + 1 :]
        assert "my order is A100" in later and "how can I help" in later, model.heard

        model.play([])  # the first call now fails, in the middle of a 200 reply
        broken = project.cli("run", "--no-sandbox")
        assert broken.case["status"] == "failed" and broken.case["agent_status"] != "ok", broken.text
        shutil.rmtree(broken.folder)
    project.ok("promote", "--all")
    for flag in ("--no-sandbox", "--sandbox"):
        assert project.ok("run", flag).case["mode"] == "replay"
        project.ok("verify")


def main() -> None:
    install = Path(os.environ.get("AGENTTEST_AGENTS_DIR", REPOSITORY / ".agents")).resolve()
    isolate(install)
    for app, agent in agents(install).items():
        with tempfile.TemporaryDirectory() as folder:
            record_and_replay(app, agent, install, Path(folder))
        print(f"{app}: two turns recorded with the history sent, and replayed with and without the sandbox")


if __name__ == "__main__":
    main()
