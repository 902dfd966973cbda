"""A case's keys and secrets, and the paths that tapes must not hold."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from msgspec import Struct, field

from agenttest.agent.launch import Launch
from agenttest.common.env_file import keys_in
from agenttest.common.placeholders import SERVICE
from agenttest.common.redaction import SHORTEST_KEY, Redactor
from agenttest.common.values import texts_in
from agenttest.errors import SetupError
from agenttest.plan.planner import PlannedCase
from agenttest.process.supervisor import Command
from agenttest.suite.model import PROVIDERS, Model
from agenttest.tapes.markers import Markers

_SHORTEST_SECRET = 4
_CLOUD_KEYS = {
    "azure": ("AZURE_OPENAI_API_KEY",),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
}
"""Withheld only where the case names that provider. Elsewhere an agent may need them for its tools."""
_RUNNER = str(Path(__file__).parents[1])
_SYSTEM_FOLDERS = {"/", "/usr", "/usr/local", "/usr/bin", "/bin", "/opt", "/tmp", "/root", "/home"}


class Secrets(Struct, frozen=True):
    token: str
    """Stands in for the real key, for this case only."""
    passed: Mapping[str, str]
    """The agent's `secret_env`."""
    withheld: Mapping[str, str]
    """Variables that hold real keys."""
    in_env_file: Sequence[str] = ()
    """What else looks like a key there."""
    within: Mapping[str, str] = field(default_factory=dict)
    """Secrets that the agent has in other ways: the path of a secret URL, and what looks like a key in `pass_env`."""

    @classmethod
    def of(cls, planned: PlannedCase) -> "Secrets":
        names = [*planned.suite.key_variables, *(usual.key_variable for usual in PROVIDERS.values() if not usual.hosts)]
        for model in filter(None, [*planned.models, planned.judge, planned.user]):
            names += _CLOUD_KEYS.get(model.provider or "", ())
        variables = planned.variables
        withheld = {name: variables.get(name, "").strip() for name in filter(None, names)}
        passed = {name: _secret(name, planned) for name in planned.agent.launch.secret_env if name not in withheld}
        in_file = [key for name, value in planned.from_env_file.items() for key in keys_in(name, value)]
        within = {f"{name}.path": path for name, value in passed.items() if (path := _secret_path(value))}
        for name in {*planned.agent.launch.pass_env} - withheld.keys() - planned.from_env_file.keys():
            within |= {f"{name}.{place}": key for place, key in enumerate(keys_in(name, variables.get(name, "")))}
        return cls(f"agenttest-{os.urandom(16).hex()}", passed, withheld, in_file, within)

    def key_of(self, model: Model) -> str | None:
        return self.withheld.get(model.key_variable or "") or None

    @property
    def real_keys(self) -> list[str]:
        return [key for key in (*self.withheld.values(), *self.in_env_file) if len(key) >= SHORTEST_KEY]

    def redactor(self, *more: str) -> Redactor:
        return Redactor([*more, *self.passed.values(), *self.within.values(), *self.real_keys])

    def environment(self, planned: PlannedCase) -> dict[str, str]:
        """The token is in each model's `api_key_env`, and in any other real key's variable that the agent asks for."""
        asked = {*planned.agent.launch.pass_env, *planned.agent.launch.secret_env}
        names = asked & self.withheld.keys()
        names |= {model.api_key_env for model in planned.models if model.api_key_env}
        # Without this variable, Ollama's client sends no key to be swapped.
        if any(model.api_key_env for model in (planned.model, *planned.case.other_models)):
            names |= {"OLLAMA_API_KEY"} - asked
        return {**self.passed, **dict.fromkeys(names, self.token)}


def _secret_path(value: str) -> str | None:
    """That of a webhook. A request holds the path apart from the host, so the whole value is not found in it."""
    found = re.fullmatch(r"https?://[^/]+/([^?#]{16,}?)/?([?#].*)?", value.strip())
    return found[1] if found else None


def _secret(name: str, planned: PlannedCase) -> str:
    value = planned.variables.get(name)
    if not value:
        if planned.pays:
            raise SetupError(f"the agent's secret_env names {name}, which is not set. Export it, or use --env-file")
        return f"agenttest-dummy-{name}-value"
    if len(value.strip()) < _SHORTEST_SECRET:
        raise SetupError(f"{name} is too short to be told from ordinary text and redacted. Move it to pass_env")
    return value


@lru_cache(maxsize=64)
def _install_folder(program: str) -> str:
    """A Node program's node_modules, else the folder above `bin`."""
    real = Path(program).resolve()
    outermost = [parent for parent in real.parents if parent.name == "node_modules"][-1:]
    return str(outermost[0] if outermost else real.parent.parent if real.parent.name == "bin" else real.parent)


def markers_of(launch: Launch, command: Command | None, secrets: Secrets, services: Mapping[str, str]) -> Markers:
    """`services` has the origin of each on the gateway."""
    values, folders, case = launch.values, launch.folders, launch.case
    of_case = {name: values[name] for name in ("workspace", "home", "gateway", "api_key", "session")}
    of_case["judge_code"] = os.urandom(6).hex()
    of_case |= {"tmp": str(folders.tmp), "case": str(folders.root), "case_name": folders.root.name}
    of_case |= {SERVICE + name: origin for name, origin in services.items()}
    if command and (certificates := command.env.get("SSL_CERT_FILE")):
        of_case["certificates"] = certificates
    if port := values.get("port"):
        of_case |= {"own_address": f"127.0.0.1:{port}", "own_host": f"localhost:{port}"}
    of_machine = {
        "project": values["project"],
        "python": values["python"],
        "python_env": os.path.dirname(os.path.dirname(values["python"])),
        "python_install": _install_folder(values["python"]),
        "install": _install_folder(command.argv[0] if command else values["python"]),
        "runner": _RUNNER,
        "user_home": os.path.expanduser("~"),
    }
    # A path that the case itself spells out is the same on every machine.
    written = "\n".join(
        [
            case.prompt,
            *texts_in([turn.said for turn in case.turns]),
            *texts_in(case.context),
            *(file.content for file in case.workspace.files),
        ]
    )
    commonplace = [
        name
        for name, path in of_machine.items()
        if path in _SYSTEM_FOLDERS or not os.path.isabs(path) or (path.count("/") < 4 and path in written)
    ]
    return Markers(of_case | of_machine, {**secrets.passed, **secrets.within}, secrets.real_keys, commonplace)
