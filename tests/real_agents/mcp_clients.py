"""Record and replay MCP through the official clients and Claude Code, counting what the server received.

Run install.sh first. Names may follow: python, typescript, claude-code.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import isolation
import yaml
from scripted_model import ScriptedModel
from steps import HERE, Failed, Trial

PORT = 8931  # in a network namespace of its own
URL = f"http://127.0.0.1:{PORT}/mcp"
CLOSE = {"service": "tickets", "tool": "close", "replies": [{"text": "closed by a stub"}]}
LOOKUP = {"service": "tickets", "tool": "lookup", "replies": [{"text": "ticket 1 is open"}]}


class Tickets(Trial):
    """A project with the tickets server. It runs commands as the matrix does for Claude Code."""

    def __init__(self, install, scratch):
        super().__init__("claude-code", install, install, scratch)
        self.scenario["path"].append("sdks/bin")
        self.log, self.server = scratch / "server.log", self.here.project / "tickets_server.py"
        self.command = ["python", str(self.server), str(self.log)]

    def write(self, agent, services, cases):
        spec = {"agent": agent, "models": [{"name": self.model}], "services": services}
        spec["cases"] = [case | {"timeout": "600s"} for case in cases]
        text = yaml.safe_dump(json.loads(json.dumps({"spec": spec})))
        (self.here.project / "testsuite/agenttests/mcp.testsuite.yaml").write_text(text)

    def ok(self, *args):
        run = self._cli(self.here, *args)
        run.require(run.code == 0)
        return run

    def replay_without_the_server(self, received):
        self.server.unlink()
        self.ok("promote", "--all")
        run = self.ok("run", "--sandbox")
        if sorted(self.log.read_text().split()) != sorted(received):
            raise Failed(f"the server received {self.log.read_text().split()}, not {received}")
        return run

    @contextmanager
    def over_http(self):
        process = subprocess.Popen([self.here.install / "sdks/bin/python", *self.command[1:], str(PORT)])
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", PORT)) == 0:
                        break
                time.sleep(0.1)
            yield
        finally:
            process.kill()
            process.wait()


def client(tickets, agent, modes):
    """`modes` has what the client must print in each."""
    cases = []
    for mode, printed in modes.items():
        for service, target in (("tickets", " ".join(tickets.command)), ("remote", URL)):
            stubs = [stub | {"service": service} for stub in (CLOSE, LOOKUP)]
            expect = {
                "output_contains": ["ticket 1 is open", "closed by a stub", *printed],
                "requests_must_send": [{"service": service, "tool": "lookup", "times": 2}],
            }
            case = {"name": f"{mode}_{service}", "prompt": f"{mode} {target}", "stubs": stubs[:1], "expect": expect}
            scripted = {"name": f"{case['name']}_scripted", "stubs": stubs, "model_script": []}
            cases += [case, case | scripted | {"expect": expect | {"output_contains": ["closed by a stub"]}}]
    services = {"tickets": {"mcp": tickets.command}, "remote": {"url": URL}}
    tickets.write(agent, services, [case for case in cases if "model_script" not in case])
    with tickets.over_http():
        tickets.ok("run", "--profile", "record", "--no-sandbox")
    tickets.write(agent, services, cases)
    tickets.replay_without_the_server(["start"] * (1 + len(modes)) + ["lookup"] * 4 * len(modes))


def python(tickets):
    agent = {"command": ["python", "${project}/mcp_python_client.py", "${prompt}"]}
    client(tickets, agent, {"auto": ["version 2026-07-28", "progress 2"], "legacy": ["version 2025-", "progress 2"]})


def typescript(tickets):
    modules = str(tickets.here.install / "mcp-sdk/node_modules")
    command = ["node", "${project}/mcp_typescript_client.cjs", "${prompt}"]
    client(tickets, {"command": command, "env": {"NODE_PATH": modules}, "sandbox": {"read": [modules]}}, {"legacy": []})


def claude_code(tickets):
    config = {"mcpServers": {"tickets": {"command": "python", "args": tickets.command[1:]}}}
    setup = {"files": [{"path": ".mcp.json", "content": json.dumps(config)}]}
    expect = {"requests_must_send": [{"service": "tickets", "tool": "lookup", "args": {"id": 1}, "times": 1}]}
    case = {"name": "lookup", "prompt": "Look up ticket 1.", "setup": setup, "expect": expect}
    tickets.write({"extends": "claude-code"}, {"tickets": {"mcp": tickets.command}}, [case])
    tickets.workspace_note.touch()
    with ScriptedModel(tickets.agent, tickets.model, tickets.workspace_note) as model:
        model.play([{"call": [{"name": "mcp__tickets__lookup", "args": {"id": 1}}]}, {"say": "It is open."}])
        tickets.ok("run", "--profile", "record", "--endpoint", model.url).require("ticket 1 is open" in model.heard)
    tickets.replay_without_the_server(["start", "lookup"])


def main():
    checks = {"python": python, "typescript": typescript, "claude-code": claude_code}
    install = Path(os.environ.get("AGENTTEST_AGENTS_DIR") or HERE.parents[1] / ".agents").resolve()
    if unknown := set(sys.argv[1:]) - set(checks):
        sys.exit(f"no client is named {', '.join(sorted(unknown))}")
    isolation.isolate(install)
    scratch, failed = Path(tempfile.mkdtemp(prefix="mcp-clients-")), False
    for name in sys.argv[1:] or checks:
        try:
            checks[name](Tickets(install, scratch / name))
            print(f"MCP through {name}: ok", flush=True)
        except Failed as failure:
            print(f"MCP through {name}: FAILED\n{failure}", flush=True)
            failed = True
    if not failed:
        shutil.rmtree(scratch)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
