"""What a case is made from: the project files that it names, read before any agent can touch them, and their hashes."""

import os
import stat
from collections.abc import Collection, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from agenttest.checks import needing
from agenttest.checks.answer import output_schema
from agenttest.checks.answer_schema import prepare_schema
from agenttest.checks.python import CHECK_SOURCE, modules_of, python, require_defined, sources_of
from agenttest.checks.scope import roots
from agenttest.checks.verify import verify
from agenttest.common.files import read_if_file, sha256, sha256_of_value
from agenttest.common.placeholders import expand_project
from agenttest.errors import UsageError
from agenttest.suite.model import Agent, Case, Suite
from agenttest.suite.permissions import Permissions, load_permissions
from agenttest.suite.tables import from_disk
from agenttest.suite.yaml_reader import read_document
from agenttest.workspace.manifest import FOLDER, Manifest, ProjectFiles, refuse_escaping_links

FILE_INPUTS = {
    "agent": "the agent's definition",
    "sources": "the agent's sources",
    "workspace": "the workspace's fixtures",
    "output_schema": "the output schema",
    "manifest": "the manifest",
    "verify_script": "the verify script",
    "checks": "the source of the checks",
    "table": "the table of rows",
}
"""Inputs that lie outside the suite file, with their names in messages. They leave a tape fresh."""
_LITTER = ("__pycache__", ".DS_Store", ".git", ".pytest_cache")
"""Found in fixture folders on one machine and not on the next."""


def identities(manifest: Manifest) -> dict[str, str]:
    """As a clone would have them: git keeps no empty folder."""
    return {
        path: source.identity
        for path, source in manifest.items()
        if source.content != FOLDER and not any(part in _LITTER for part in path.split("/"))
    }


def _inline_files(case: Case) -> dict[str, list[object]]:
    return {file.path: [file.content, bool(file.mode & stat.S_IXUSR)] for file in case.workspace.files}


def fixture_identities(case: Case, fixtures: Manifest, copied_roots: Mapping[str, Manifest]) -> dict[str, str]:
    """Of every file behind the `fixtures` input, by its path as the agent sees it."""
    found = identities(fixtures)
    found |= {path: sha256_of_value([file, found.get(path)]) for path, file in _inline_files(case).items()}
    for name, manifest in copied_roots.items():
        found |= {f"../{name}/{path}": identity for path, identity in identities(manifest).items()}
    return found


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
    def __init__(self, files: ProjectFiles) -> None:
        self._files, self._root = files, files.project.root
        self._schema_in, self._permissions_in = cache(self._read_schema), cache(self._read_permissions)
        read = cache(partial(read_if_file, self._root))
        self.sources_of = cache(partial(sources_of, read=read))
        self._require_defined = cache(partial(require_defined, read=read))

    def _read_schema(self, name: str) -> dict[str, Any]:
        document = read_document(self._root / expand_project(name, self._root), {})
        document.raise_problems()
        try:
            return prepare_schema(document.data)
        except ValueError as error:
            raise UsageError(f"output_schema {name}: {error}") from None

    def _read_permissions(self, name: str) -> Permissions:
        try:
            return load_permissions(self._root / name)
        except UsageError as error:
            return Permissions(unknown=str(error))

    def expect(self, case: Case) -> Mapping[str, Any]:
        schema = case.expect.get(output_schema.id)
        if schema is None:
            return case.expect
        prepared = self._schema_in(schema) if isinstance(schema, str) else prepare_schema(schema)
        return {**case.expect, output_schema.id: prepared}

    def check_sources(self, case: Case) -> dict[str, bytes]:
        for name in case.expect.get(python.id, ()):
            self._require_defined(name)
        return {path: data for module in modules_of(case.expect) for path, data in self.sources_of(module).items()}

    def permissions(self, suite: Suite, case: Case) -> Permissions:
        """A manifest that cannot be read leaves the assertions that need it unobserved."""
        needed = suite.manifest and needing("trace", case.expect)
        return self._permissions_in(suite.manifest) if needed else Permissions()

    def copied_roots(self, case: Case) -> dict[str, Manifest]:
        copies = {}
        for root in case.expect.get(roots.id, ()):
            if isinstance(root, dict):
                if root["name"] in copies:
                    raise UsageError(f"two roots are named '{root['name']}'. Rename one.")
                copies[root["name"]] = self._files.folder(expand_project(root["from"], self._root))
                refuse_escaping_links(copies[root["name"]])
        return copies


class Inputs:
    """Hashes each set of files once, and remembers what is behind each hash."""

    def __init__(self, files: ProjectFiles, env_file: Path | None = None) -> None:
        self.files, self.referenced = files, Referenced(files)
        self._env_file = env_file and os.path.realpath(env_file)
        self._copied: dict[int, Manifest] = {}
        self.listings: dict[str, Mapping[str, str]] = {}
        """Hash to the files behind it."""
        self._digests: dict[int, tuple[str, Manifest]] = {}
        self._table = cache(self._hash_table)
        self._sources: dict[int, tuple[Manifest, Agent]] = {}

    def digest(self, manifest: Manifest) -> str:
        if id(manifest) not in self._digests:
            listing = identities(manifest)
            self._digests[id(manifest)] = sha256_of_value(listing), manifest
            self.listings[self._digests[id(manifest)][0]] = listing
        return self._digests[id(manifest)][0]

    def _hash_table(self, path: Path) -> str:
        digest = sha256((from_disk(path) or b"").replace(b"\r\n", b"\n"))  # a checkout may change line ends
        self.listings[digest] = {self.files.project.relative(path): digest}
        return digest

    def _with_roots(self, digest: str, case: Case) -> str:
        copies = {name: self.digest(manifest) for name, manifest in self.referenced.copied_roots(case).items()}
        return sha256_of_value([digest, copies]) if copies else digest

    def case_parts(self, case: Case, agent: Agent | None) -> dict[str, str]:
        """What makes a tape stale when it changes. A derived workspace is left out: every commit would stale it."""
        http: Mapping[str, object] = (agent.launch.http if agent else None) or {}
        request = {key: value for key, value in http.items() if key in ("path", "method", "headers", "json")}
        user = None if all(isinstance(turn.said, str) for turn in case.turns) else case.user
        return {
            **({"http": sha256_of_value(request)} if request else {}),
            **({"user": sha256_of_value(user.name)} if user else {}),
            "prompt": sha256_of_value(case.prompt),
            "context": sha256_of_value(case.context),
            "fixtures": sha256_of_value(
                [_inline_files(case), self._with_roots(self.digest(self.files.fixtures(case.workspace)), case)]
            ),
            **(
                {"turns": sha256_of_value([t.said if isinstance(t.said, str) else asdict(t.said) for t in case.turns])}
                if case.turns
                else {}
            ),
            **{path: sha256_of_value(value) for path, value in case.other_inputs.items()},
        }

    def fixture_identities(self, case: Case) -> dict[str, str]:
        return fixture_identities(case, self.files.fixtures(case.workspace), self.referenced.copied_roots(case))

    def sources(self, agent: Agent) -> Manifest:
        if id(agent) not in self._sources:
            self._sources[id(agent)] = self._find_sources(agent), agent
        return self._sources[id(agent)][0]

    def _find_sources(self, agent: Agent) -> Manifest:
        root = self.files.project.root
        if agent.sources is not None:
            found: Manifest = {}
            for pattern in expand_project(list(agent.sources), root):
                matched = self.files.matching(pattern.removeprefix(f"{root}/"))
                if not matched:
                    raise UsageError(f"sources: '{pattern}' matches no file in {root}. Correct it in the agent.")
                found |= matched
            return found
        module = (agent.launch.python or "").partition(":")[0].replace(".", "/")
        words = [
            *expand_project([*agent.launch.command, *agent.launch.args], root),
            *(
                f"{folder}{module}{ending}"
                for folder in ("", "src/")
                for ending in (".py", "/__init__.py")
                if module or not folder
            ),
        ]
        paths = [os.path.normpath(root / word.rpartition("=")[2]) for word in words]
        named = [os.path.relpath(path, root) for path in paths if path.startswith(f"{root}/") and os.path.isfile(path)]
        return self.files.manifest_of(root, named) | (self.files.whole() if self.files.repository else {})

    def verify_script(self, case: Case) -> bytes | None:
        """The project's copy of `verify.script`, read before any agent can touch it."""
        name = case.expect.get(verify.id, {}).get("script")
        if name is None:
            return None
        path = self.files.project.root / expand_project(name, ".")
        return path.read_bytes() if path.is_file() else None

    def _without_keys(self, manifest: Manifest) -> Manifest:
        """--env-file is not copied. It stays in the hashes, since `verify` plans without it."""
        if self._env_file and id(manifest) not in self._copied:
            self._copied[id(manifest)] = {
                p: s for p, s in manifest.items() if os.path.realpath(s.origin) != self._env_file
            }
        return self._copied.get(id(manifest), manifest)

    def files_of(self, suite: Suite, case: Case, agent: Agent) -> CaseFiles:
        return CaseFiles(
            workspace=self._without_keys(self.files.workspace(case.workspace)),
            fixtures=self.files.fixtures(case.workspace),
            copied_roots=self.referenced.copied_roots(case),
            verify_script=self.verify_script(case),
            check_sources=self.referenced.check_sources(case),
            permissions=self.referenced.permissions(suite, case),
            declared_sources=self.sources(agent) if agent.sources else (),
        )

    def of_case(self, suite: Suite, case: Case, agent: Agent) -> dict[str, str]:
        named = [self._named_files(suite, part) for part in case.parts]
        return {
            **{name: "".join(part.get(name, "") for part in named) for part in named for name in part},
            **({"table": self._table(row.file)} if (row := case.row_source) and row.file != suite.path else {}),
            "agent": sha256_of_value(agent.definition),
            "sources": self.digest(self.sources(agent)),
            "workspace": self._with_roots(self.digest(self.files.workspace(case.workspace)), case),
            **self._checks(case),
            **self.case_parts(case, agent),
        }

    def _checks(self, case: Case) -> dict[str, str]:
        """One hash of all, and one for each module, by which `compare` tells an added check from an edited one."""
        modules = {module for part in case.parts for module in modules_of(part.expect)}
        hashes = {
            CHECK_SOURCE + module: {path: sha256(data) for path, data in self.referenced.sources_of(module).items()}
            for module in sorted(modules)
        }
        if whole := {path: digest for files in hashes.values() for path, digest in files.items()}:
            hashes["checks"] = self.listings[sha256_of_value(whole)] = whole
        return {name: sha256_of_value(files) for name, files in hashes.items()}

    def _named_files(self, suite: Suite, case: Case) -> dict[str, str]:
        script, permissions = self.verify_script(case), self.referenced.permissions(suite, case)
        schema = self.referenced.expect(case).get(output_schema.id)
        return {
            **({"output_schema": sha256_of_value(schema)} if schema else {}),
            **({"manifest": permissions.sha256} if permissions != Permissions() else {}),
            **({"verify_script": sha256(script)} if script is not None else {}),
        }


def case_parts_in(inputs: Mapping[str, str]) -> dict[str, str]:
    """The inputs that make a tape stale: all that are not known to leave it fresh."""
    harmless = {"suite", *FILE_INPUTS, *(name for name in inputs if name.startswith(CHECK_SOURCE))}
    return {name: digest for name, digest in inputs.items() if name not in harmless}


def launch_sha256(agent: Agent, case: Case) -> str:
    """Of how the agent is started. Unlike its definition's hash, it stays when a matching rule is added."""
    return sha256_of_value([asdict(agent.launch), case.extra_env, case.workspace.commands, case.interaction_script])
