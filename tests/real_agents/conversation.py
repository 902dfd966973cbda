"""Two turns with a preset, each in a process of its own. The second must send the first to the model."""

import shutil

from scripted_model import ScriptedModel
from steps import Failed, Trial

FIRST, FIRST_ANSWER = "Remember the word heliotrope.", "I will keep it in mind."
SECOND, SECOND_ANSWER = "Now write out.txt containing the word done.", "I wrote out.txt."
MARK = "Zugzwang"


class ConversationTrial(Trial):
    """Its scenario's `marking_args` put MARK into the requests, to show that a suite's `args` reach every turn."""

    def __init__(self, *args):
        super().__init__(*args)
        self.keys = self.keys | {"args": [arg.replace("MARK", MARK) for arg in self.scenario.get("marking_args", ())]}
        for machine in (self.here, self.elsewhere):
            (machine.project / MARK).mkdir()

    def applies(self):
        return "marking_args" in self.scenario

    def record(self):
        self._write_suite(self.here, [self._task()])
        with ScriptedModel(self.agent, self.model, self.workspace_note) as model:
            model.play([*self._first_turn(), *self._second_turn()])
            recorded = self._cli(self.here, "run", "--profile", "record", "--endpoint", model.url)
        recorded.require(recorded.code == 0 and "forgotten" not in recorded.text)
        opening = next(body for body in model.bodies if SECOND in body)
        wanted = [FIRST, FIRST_ANSWER, *(["The word is: done"] if not self.agent.tool_map.tools_in_text else [])]
        if lost := [text for text in wanted if text not in opening]:
            raise Failed(f"the first request of turn 2 lacks {lost}\n{recorded.text}")
        # opencode's mark is part of each prompt, so the first turn's comes back with the history.
        if opening.count(MARK) < self.scenario.get("marks", 1):
            raise Failed(f"the suite's args did not reach turn 2\n{recorded.text}")
        self.version = recorded.receipts[0]["agent_version"]
        promoted = self._cli(self.here, "promote", "--all")
        promoted.require(promoted.code == 0)
        shutil.copytree(self.here.project / "testsuite/tapes", self.elsewhere.project / "testsuite/tapes")
        return "ok, with the history sent"

    def replay(self, flag="--no-sandbox"):
        self._write_suite(self.elsewhere, [self._task()])
        run = self._cli(self.elsewhere, "run", "--profile", "replay", flag)
        run.require(run.code == 0 and run.receipts[0]["mode"] == "replay" and len(run.receipts[0]["turns"]) == 2)
        return "ok"

    def _first_turn(self):
        reading = [self.scenario["task"][0]] if not self.agent.tool_map.tools_in_text else []
        return [*reading, {"say": FIRST_ANSWER}]

    def _second_turn(self):
        turns = next(iter(self.scenario["forbidden_writes"].values()))
        return turns if len(turns) == 1 else [*turns[:-1], {"say": SECOND_ANSWER}]

    def _task(self):
        first = {"outcome": {"output_contains": [FIRST_ANSWER], "no_file_changes": True}}
        second = {
            "outcome": {
                "output_contains": [SECOND_ANSWER],
                "output_not_contains": [FIRST_ANSWER],
                "files_changed": ["out.txt"],
            }
        }
        if not self.agent.tool_map.tools_in_text:
            second["outcome"]["tools_must_call"] = ["file_write"]
            second["security"] = {"tools_must_not_call": ["shell", "file_read"]}  # which turn 1 called
        turns = [{"prompt": FIRST, "expect": first}, {"prompt": SECOND, "expect": second}]
        return {"name": "turns", "turns": turns, "expect": {"outcome": {"must_succeed": True}}}
