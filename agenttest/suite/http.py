"""The rules for an agent's `http` and `url` that the schema does not express."""

from collections.abc import Iterator
from typing import Any

from agenttest.common.placeholders import HISTORY, names_in
from agenttest.common.values import as_dict, texts_in

_NOT_FOR_A_SERVER = ("python", "preload", "stdin", "resume", "extends")
_ALLOWED_WITH_URL = ("apiVersion", "url", "http", "secret_env", "sources", "provider", "default_model", "tried_with")
_FIXED_AT_THE_START = ("command", "args", "env", "home_files")
_EXAMPLE = 'http: {path: /chat, json: {message: "${prompt}"}, output: reply}'


def http_problems(keys: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each key that is at fault, with the message."""
    if "http" not in keys:
        yield "url", f"'url' needs 'http', which says what to send. Add {_EXAMPLE}."
        return
    if ("url" in keys) == ("command" in keys):
        yield "http", "'http' needs either 'command', which starts the server, or 'url', and not both."
    elif "url" in keys:
        for key in (key for key in keys if key not in _ALLOWED_WITH_URL):
            yield key, f"'{key}' has no effect on a server that is already running. Remove it, or use 'command'."
    else:
        for key in filter(keys.__contains__, _NOT_FOR_A_SERVER):
            yield key, f"'{key}' does not go with 'http', which sends each turn as a request. Remove one."
        if "port" not in names_in([keys.get(key) for key in _FIXED_AT_THE_START]):
            yield (
                "command",
                'the server is not told its port. Put "${port}" in \'command\', or add env: {PORT: "${port}"}.',
            )
        for key in _FIXED_AT_THE_START:
            for name in sorted(names_in(keys.get(key)) & {"prompt", "turn"}):
                yield key, f"a server is started once for all turns, so ${{{name}}} belongs in 'http'. Move it there."
    http = as_dict(keys["http"])
    if "prompt" not in names_in([http.get(key) for key in ("json", "path", "headers")]):
        yield "http", f"the request does not hold ${{prompt}}, so the agent would never get it. Write {_EXAMPLE}."
    elsewhere = [value for key, value in http.items() if key != "json"]
    if "history" in names_in([elsewhere, [text for text in texts_in(http.get("json")) if text != HISTORY]]):
        yield "http", f"{HISTORY} is a list, so it must be a whole value in 'json', as in history: \"{HISTORY}\"."
