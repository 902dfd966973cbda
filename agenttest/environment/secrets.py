"""The keys and secrets of a case: which of them the agent gets, and which must be redacted."""

import os
import re
from collections.abc import Mapping, Sequence

from agenttest.common.env_file import keys_in
from agenttest.common.redaction import SHORTEST_KEY, Redactor
from agenttest.environment.part import Part
from agenttest.errors import SetupError
from agenttest.plan.planned import PlannedCase
from agenttest.suite.model import PROVIDERS, Model

_SHORTEST_SECRET = 4
_CLOUD_KEYS = {
    "azure": ("AZURE_OPENAI_API_KEY",),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
}
"""They are withheld only where the case names that provider. Elsewhere an agent may need them for its tools."""
_URL_WITH_A_SECRET_PATH = re.compile(r"https?://[^/]+/([^?#]{16,}?)/?([?#].*)?")


class Secrets(Part):
    def __init__(self, planned: PlannedCase) -> None:
        """Raises SetupError for a secret that is missing or too short."""
        self._planned = planned
        self.token = f"agenttest-{os.urandom(16).hex()}"
        """It stands in for the real key, for this case only."""
        self._withheld = _real_keys_by_variable(planned)
        names = planned.agent.launch.secret_env
        self._passed = {name: _secret(name, planned) for name in names if name not in self._withheld}
        self.of_the_agent = self._passed | self._paths_of_secret_urls() | self._keys_in_pass_env()
        """The secrets that the agent holds, each under a name by which a tape can stand for it."""
        self.real_keys = self._keys_kept_from_the_agent()
        self._credentials: Sequence[str] = []
        self.redactor = self._new_redactor()

    def key_of(self, model: Model) -> str | None:
        return self._withheld.get(model.key_variable or "") or None

    def also_redact(self, credentials: Sequence[str]) -> None:
        """`credentials` are all the keys that have passed between the agent and its services so far."""
        if credentials != self._credentials:
            self._credentials = credentials
            self.redactor = self._new_redactor()

    def placeholders(self) -> Mapping[str, str]:
        return {"api_key": self.token}

    def variables(self) -> Mapping[str, str]:
        """The token is in each model's `api_key_env`, and in any other real key's variable that the agent asks for."""
        planned = self._planned
        asked = {*planned.agent.launch.pass_env, *planned.agent.launch.secret_env}
        names = asked & self._withheld.keys()
        names |= {model.api_key_env for model in planned.models if model.api_key_env}
        # Without this variable, Ollama's client sends no key to be swapped.
        if any(model.api_key_env for model in (planned.model, *planned.case.other_models)):
            names |= {"OLLAMA_API_KEY"} - asked
        return self._passed | dict.fromkeys(names, self.token)

    def _new_redactor(self) -> Redactor:
        return Redactor([*self._credentials, *self.of_the_agent.values(), *self.real_keys])

    def _paths_of_secret_urls(self) -> dict[str, str]:
        """A request holds a webhook's path apart from its host, so the whole value would not be found in it."""
        paths = {}
        for name, value in self._passed.items():
            if found := _URL_WITH_A_SECRET_PATH.fullmatch(value.strip()):
                paths[f"{name}.path"] = found[1]
        return paths

    def _keys_in_pass_env(self) -> dict[str, str]:
        planned = self._planned
        keys = {}
        for name in {*planned.agent.launch.pass_env} - self._withheld.keys() - planned.from_env_file.keys():
            for place, key in enumerate(keys_in(name, planned.variables.get(name, ""))):
                keys[f"{name}.{place}"] = key
        return keys

    def _keys_kept_from_the_agent(self) -> list[str]:
        """The models' keys, and whatever else looks like a key in --env-file."""
        keys = list(self._withheld.values())
        for name, value in self._planned.from_env_file.items():
            keys += keys_in(name, value)
        return [key for key in keys if len(key) >= SHORTEST_KEY]


def _real_keys_by_variable(planned: PlannedCase) -> dict[str, str]:
    names = [*planned.suite.key_variables, *(usual.key_variable for usual in PROVIDERS.values() if not usual.hosts)]
    for model in (*planned.models, planned.judge, planned.user):
        if model:
            names += _CLOUD_KEYS.get(model.provider or "", ())
    variables = planned.variables
    return {name: variables.get(name, "").strip() for name in names if name}


def _secret(name: str, planned: PlannedCase) -> str:
    value = planned.variables.get(name)
    if not value:
        if planned.pays:
            raise SetupError(f"the agent's secret_env names {name}, which is not set. Export it, or use --env-file")
        return f"agenttest-dummy-{name}-value"
    if len(value.strip()) < _SHORTEST_SECRET:
        raise SetupError(f"{name} is too short to be told from ordinary text and redacted. Move it to pass_env")
    return value
