"""The project files that a case names, read before any agent can touch them."""

from collections.abc import Collection, Mapping
from functools import cache, partial

from msgspec import Struct

from agenttest.checks import needing
from agenttest.checks.answer import output_schema
from agenttest.checks.python import modules_of, python
from agenttest.checks.python_source import require_defined, sources_of
from agenttest.checks.schema_loading import prepare_schema
from agenttest.checks.scope import roots
from agenttest.checks.verify import verify
from agenttest.common.files import read_if_file
from agenttest.common.placeholders import expand_project
from agenttest.common.shapes import Schema
from agenttest.errors import UsageError
from agenttest.suite.model import Case, Expect, Suite
from agenttest.suite.permissions import Permissions, load_permissions
from agenttest.suite.yaml_reader import read_document
from agenttest.workspace.manifest import Manifest, ProjectFiles, refuse_escaping_links


class CaseFiles(Struct, frozen=True):
    """What a case takes from the project, as it was when the run was planned."""

    workspace: Manifest
    fixtures: Manifest
    """The part of the workspace that a tape depends on."""
    copied_roots: Mapping[str, Manifest]
    verify_script: bytes | None
    check_sources: Mapping[str, bytes]
    permissions: Permissions
    declared_sources: Collection[str]


class Referenced:
    """Reads the files that assertions name. One that many cases share is parsed once."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._root = files.project.root
        read = cache(partial(read_if_file, self._root))
        self.sources_of = cache(partial(sources_of, read=read))
        self._require_defined = cache(partial(require_defined, read=read))
        self._schema_in = cache(self._read_schema)
        self._permissions_in = cache(self._read_permissions)

    def expect(self, case: Case) -> Expect:
        """The case's assertions, with its output schema ready for use."""
        written = case.expect.get(output_schema.id)
        if written is None:
            return case.expect
        if isinstance(written, str):
            schema = self._schema_in(written)
        else:
            schema = prepare_schema(written)
        return {**case.expect, output_schema.id: schema}

    def verify_script(self, case: Case) -> bytes | None:
        """The project's copy of `verify.script`, if it has one."""
        name = case.expect.get(verify.id, {}).get("script")
        if name is None:
            return None
        return read_if_file(self._root, expand_project(name, "."))

    def check_sources(self, case: Case) -> dict[str, bytes]:
        """The files of the case's checks in Python, by their paths."""
        for name in case.expect.get(python.id, ()):
            self._require_defined(name)
        sources: dict[str, bytes] = {}
        for module in modules_of(case.expect):
            sources |= self.sources_of(module)
        return sources

    def permissions(self, suite: Suite, case: Case) -> Permissions:
        """The suite's manifest is read only for a case that needs it."""
        if not suite.manifest or not needing("trace", case.expect):
            return Permissions()
        return self._permissions_in(suite.manifest)

    def copied_roots(self, case: Case) -> dict[str, Manifest]:
        copies: dict[str, Manifest] = {}
        for root in case.expect.get(roots.id, ()):
            if not isinstance(root, dict):
                continue  # a plain path is watched where it is
            name = root["name"]
            if name in copies:
                raise UsageError(f"two roots are named '{name}'. Rename one.")
            copies[name] = self._files.folder(expand_project(root["from"], self._root))
            refuse_escaping_links(copies[name])
        return copies

    def _read_schema(self, name: str) -> Schema:
        document = read_document(self._root / expand_project(name, self._root), {})
        document.raise_problems()
        try:
            return prepare_schema(document.data)
        except ValueError as error:
            raise UsageError(f"output_schema {name}: {error}") from None

    def _read_permissions(self, name: str) -> Permissions:
        """A manifest that cannot be read leaves the assertions that need it unobserved."""
        try:
            return load_permissions(self._root / name)
        except UsageError as error:
            return Permissions(unknown=str(error))
