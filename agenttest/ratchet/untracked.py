"""Files that would explain a difference if git tracked them."""

from collections.abc import Iterator, Sequence

from agenttest.project import TAPES, Project, file_name
from agenttest.ratchet.model import Inventory, Loss
from agenttest.ratchet.trees import Tree
from agenttest.suite.agents import Agents
from agenttest.tapes.store import LINEAGE_SUFFIX, TAPE_SUFFIX


def untracked_notes(tree: Tree, found: Inventory, losses: Sequence[Loss]) -> list[str]:
    project = Project(tree.root)
    # These are named even without a loss: whoever just wrote one expects it to be counted.
    paths = {project.relative(path) for path in project.suite_files()}
    agents = Agents(project).files
    paths |= {project.relative(agents[name]) for entry in found.values() if (name := entry.agent.get("name")) in agents}
    paths |= {path for loss in losses for path in _files_of(loss)}
    return [
        f"note: {path} is not tracked by git, so it does not count as committed. Add it with `git add`."
        for path in sorted(paths - tree.paths)
        if (tree.root / path).is_file()
    ]


def _files_of(loss: Loss) -> Iterator[str]:
    if loss.key == "tapes":
        stem = f"{TAPES}/{file_name(loss.suite)}/{str(loss.was).removesuffix(TAPE_SUFFIX)}"
        yield from (stem + TAPE_SUFFIX, stem + LINEAGE_SUFFIX)
    elif isinstance(loss.now, dict) and loss.now.get("sha256") == "absent":
        yield loss.now["path"]
