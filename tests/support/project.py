"""A throwaway user project, driven through the real command line."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import yaml

from support import crashes

REPOSITORY = Path(__file__).parents[2]
AGENTTEST = [sys.executable, "-m", "agenttest"]
_PATIENCE = 200
PRELUDE = (Path(__file__).parent / "agent_prelude.py").read_text()


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str
    folder: Path | None = None

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    @property
    def cases(self):
        return {receipt["name"]: receipt for receipt in self.report["cases"]}

    @property
    def case(self):
        (receipt,) = self.report["cases"]
        return receipt

    @property
    def outcomes(self):
        """Case name to its failure kind, or to its status when it did not fail."""
        return {name: receipt["failure_kind"] or receipt["status"] for name, receipt in self.cases.items()}

    def artifact(self, name, case=None):
        receipt = self.cases[case] if case else self.case
        return (self.folder / receipt["artifacts"][name]["path"]).read_text(errors="replace")


class Project:
    fork_server = None
    """Set by conftest.py. Without one, each command starts Python anew."""
    wrapper = ()
    """Words to put before each command, as to run it as another user."""

    def __init__(self, root):
        self.root = Path(root)
        (self.root / "testsuite" / "agenttests").mkdir(parents=True, exist_ok=True)

    def write(self, path, content):
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return target

    def program(self, path, code):
        """Write a Python script that runs by its own name, with the standard library alone."""
        python = Path(sys.executable).resolve()
        if " " in str(python):  # which a first line cannot quote
            link = self.root.with_name("python")
            link.unlink(missing_ok=True)
            link.symlink_to(python)
            python = link
        script = self.write(path, f"#!{python} -S\n{code}".encode())
        script.chmod(0o755)
        return script

    def agent(self, code, name="agent.py", **keys):
        """Write a Python agent that can use agent_prelude's helpers, and return its definition."""
        self.write(name, PRELUDE + textwrap.dedent(code))
        return {"command": ["${python}", "-S", "${project}/" + name, "${prompt}"], **keys}

    def suite(self, agent, *cases, name="demo", metadata=None, **spec):
        """Write a suite. A case gets a name, a prompt and `must_succeed` unless it brings its own."""
        defaults = {"prompt": "hello", "expect": {"outcome": {"must_succeed": True}}}
        spec["cases"] = [{"name": f"case{number}", **defaults, **case} for number, case in enumerate(cases or [{}], 1)]
        for case in spec["cases"]:
            if "turns" in case:
                del case["prompt"]
        document = {"spec": {"agent_name" if isinstance(agent, str) else "agent": agent, **spec}}
        if metadata:
            document["metadata"] = metadata
        text = yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False)
        return self.write(f"testsuite/agenttests/{name}.testsuite.yaml", text.encode())

    def start(self, *args, env=None, cwd=None):
        """A process of its own, for a test about processes or signals. Hand it to `finish`."""
        return subprocess.Popen(
            [*self.wrapper, *AGENTTEST, *map(str, args)],
            cwd=cwd or self.root,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=_PATIENCE)
        return self._result(process.returncode, stdout or "", stderr)

    def _result(self, code, stdout, stderr):
        assert "Traceback (most recent call last)" not in stderr, stderr
        runs = sorted(self.root.glob(".agenttest/runs/*/report.json"))
        result = Result(code, stdout, stderr, runs[-1].parent if runs else None)
        crashes.check_text(result.text)
        if result.folder:  # now, as the test may go on to remove it
            crashes.check_folder(result.folder)
        return result

    def cli(self, *args, env=None, cwd=None):
        """Run a command to its end. The result's `folder` is the latest run."""
        whole = {name: os.fspath(value) for name, value in {**os.environ, **(env or {})}.items()}
        if self.fork_server and not self.wrapper and self.fork_server.can_run(whole):
            return self._result(*self.fork_server.run(list(map(str, args)), cwd or self.root, whole, _PATIENCE))
        return self.finish(self.start(*args, env=env, cwd=cwd))

    def ok(self, *args, **options):
        result = self.cli(*args, **options)
        assert result.code == 0, result.text
        return result

    def git(self, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        done = subprocess.run(["git", *identity, *args], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def commit(self):
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "step")


def shell(script, **keys):
    """The definition of an agent that is one shell script; the prompt is `$1`."""
    return {"command": ["sh", "-c", script.replace("${", "$${"), "sh", "${prompt}"], **keys}
