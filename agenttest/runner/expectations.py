"""The project files that a case's expectations refer to, read once, before any agent can touch them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from agenttest.checks.answer_schema import prepare_schema
from agenttest.checks.scope import TRACED
from agenttest.errors import UsageError
from agenttest.placeholders import expand_project
from agenttest.suite.model import Case, Suite
from agenttest.suite.permissions import Permissions, load_permissions
from agenttest.suite.yaml_reader import read_document
from agenttest.workspace.manifest import Manifest, ProjectFiles, refuse_escaping_links


class Referenced:
    def __init__(self, files: ProjectFiles) -> None:
        self._files, self._root = files, files.project.root
        self._schema_in, self._permissions_in = cache(self._read_schema), cache(self._read_permissions)

    def _read_schema(self, name: str) -> dict[str, Any]:
        document = read_document(self._root / expand_project(name, self._root), {})
        document.raise_problems()
        try:
            return prepare_schema(document.data)
        except ValueError as error:
            raise UsageError(f"output_schema {name}: {error}") from None

    def _read_permissions(self, name: str) -> Permissions | UsageError:
        try:
            return load_permissions(self._root / name)
        except UsageError as error:
            return error

    def expect(self, case: Case) -> Mapping[str, Any]:
        schema = case.expect.get("outcome.output_schema")
        if schema is None:
            return case.expect
        prepared = self._schema_in(schema) if isinstance(schema, str) else prepare_schema(schema)
        return {**case.expect, "outcome.output_schema": prepared}

    def permissions(self, suite: Suite, case: Case) -> Permissions | UsageError:
        """A manifest that cannot be read leaves the assertions that need it unobserved."""
        needed = suite.manifest and any(TRACED.get(key, "network") != "network" for key in case.expect)
        return self._permissions_in(suite.manifest) if needed else Permissions()

    def copied_roots(self, case: Case) -> dict[str, Manifest]:
        copies = {}
        for root in case.expect.get("security.roots", ()):
            if isinstance(root, dict):
                if root["name"] in copies:
                    raise UsageError(f"two roots are named '{root['name']}'. Rename one.")
                copies[root["name"]] = self._files.folder(expand_project(root["from"], self._root))
                refuse_escaping_links(copies[root["name"]])
        return copies
