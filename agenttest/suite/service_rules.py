"""The refusals about services that a schema cannot express. They run on invalid files too."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from agenttest.checks import ASSERTIONS, needing
from agenttest.checks.request_selectors import is_a_host
from agenttest.common.values import as_dict, as_list, as_text, dicts_in
from agenttest.suite.expect import case_and_turns, written_assertions
from agenttest.suite.services import RAW_SCHEMES, Address, unknown_service
from agenttest.suite.yaml_reader import Document, Location


def check_services(document: Document, spec: dict[str, Any]) -> None:
    services = {name: as_dict(keys) for name, keys in as_dict(spec.get("services")).items()}
    _check_claims(document, services)
    for selector, location in _selectors(spec.get("cases")):
        name = as_dict(selector).get("service")
        if not isinstance(name, str):
            continue
        if "services" not in spec and not is_a_host(name):
            advice = "Write its host, such as api.shop.test or localhost:9200, or declare it under spec.services."
            document.complain((*location, "service"), f"no service is named '{name}'. {advice}")
        elif "services" in spec and name not in services:
            document.complain((*location, "service"), unknown_service(name, services))
        elif problem := _misfit(selector, name, services.get(name, {})):
            document.complain(location, problem)


def _check_claims(document: Document, services: dict[str, dict[str, Any]]) -> None:
    for (first, one), (second, other) in combinations(services.items(), 2):
        for key in ("url", "mcp", "env"):
            if key in one and key in other and _claim(key, one[key]) == _claim(key, other[key]):
                message = f"the services '{first}' and '{second}' claim the same {key}. Keep one."
                document.complain(("spec", "services", second, key), message)


def _claim(key: str, value: object) -> object:
    """A value that is equal for two spellings of one address."""
    if key != "url":
        return value
    try:
        address = Address.of(as_text(value))
    except ValueError:
        return object()  # it has its own message
    if address.is_local:
        return address._replace(host="localhost")
    return address


def _selectors(cases: object) -> Iterator[tuple[Any, Location]]:
    """The selector of every stub and of every assertion on requests."""
    for index, case in enumerate(as_list(cases)):
        for entries, place in _lists_of_selectors(as_dict(case)):
            for number, selector in enumerate(as_list(entries)):
                yield selector, ("spec", "cases", index, *place, number)


def _lists_of_selectors(case: dict[str, Any]) -> Iterator[tuple[object, Location]]:
    yield case.get("stubs"), ("stubs",)
    for keys, place in case_and_turns(case):
        for written in written_assertions(keys.get("expect")):
            if written.id in ASSERTIONS and needing("requests", [written.id]):
                yield written.expected, (*place, "expect", *written.place)


def _misfit(selector: dict[str, Any], name: str, service: dict[str, Any]) -> str | None:
    """Why the selector does not suit the kind of service that it names."""
    if as_text(service.get("url")).partition(":")[0] in RAW_SCHEMES:
        return f"'{name}' is no HTTP service, so its requests cannot be read. Remove this."
    if service.get("discard") and "replies" in selector:
        return f"'{name}' has `discard`, which answers every request. Drop that or the stub."
    if "mcp" in service and selector.keys() & {"request", "query", "json", "headers"}:
        return f"'{name}' is an MCP server, so select its calls by 'tool' and 'args'."
    if "tool" not in selector and any(reply.get("error") for reply in dicts_in(selector.get("replies"))):
        return "'error' is for an MCP 'tool'. Give an HTTP reply a 'status' instead."
    return None
