"""The third task: the agent calls an MCP server that its workspace configures, in the file that the scenario names."""

import re

from scripted_model import ScriptedModel
from steps import Failed, Trial


class McpTrial(Trial):
    def applies(self):
        return "mcp" in self.scenario

    def record(self):
        mcp = self.scenario["mcp"]
        content = mcp["content"].replace("PYTHON", str(self.here.install / "sdks/bin/python"))
        content = content.replace("SERVER", str(self.here.project / "clock_server.py"))
        case = {"name": "mcp", "prompt": "What time is it?", "expect": {"outcome": {"must_succeed": True}}}
        self._write_suite(self.here, [case], setup={"files": [{"path": mcp["path"], "content": content}]})
        with ScriptedModel(self.agent, self.model, self.workspace_note) as model:
            model.play([{"call": mcp["call"]}, self.scenario["task"][-1]])
            recorded = self._cli(self.here, "run", "--profile", "record", "--endpoint", model.url)
        recorded.require(recorded.code == 0)
        if not re.search(r"(?<![\w.])\d{19}\b", model.heard.replace("\\n", " ")):
            raise Failed(f"the server's answer did not reach the model: {model.heard[-600:]}\n{recorded.text}")
        self.version = recorded.receipts[0]["agent_version"]
        promoted = self._cli(self.here, "promote", "--all")
        promoted.require(promoted.code == 0)
        return f"`{mcp['path']}`"
