"""Which case each committed tape belongs to."""

from collections.abc import Collection, Iterator

from agenttest.common.project import TAPES, file_name
from agenttest.errors import TapeError
from agenttest.ratchet.model import Inventory
from agenttest.ratchet.trees import Tree
from agenttest.tapes.lineage import parse_lineage
from agenttest.tapes.store import LINEAGE_SUFFIX, TAPE_SUFFIX


def _owner(path: str, suite: str, cases: Collection[str]) -> str | None:
    """The case of a tape. Its model is left aside, since --model and --use-agent make tapes of their own."""
    folder = f"{TAPES}/{file_name(suite)}/"
    fitting = [case for case in cases if path.startswith(f"{folder}{file_name(case)}__")]
    return max(fitting, key=len, default=None)


def tapes_by_case(tree: Tree, suite: str, cases: Collection[str]) -> dict[str, list[str]]:
    """A tape does not replay without its lineage, so it counts only with it."""
    found: dict[str, list[str]] = {}
    for path in tree.below(f"{TAPES}/{file_name(suite)}", TAPE_SUFFIX):
        case = _owner(path, suite, cases)
        if case is not None and path.removesuffix(TAPE_SUFFIX) + LINEAGE_SUFFIX in tree.paths:
            found.setdefault(case, []).append(path.rpartition("/")[2])
    return found


def lineage_problems(tree: Tree, inventory: Inventory) -> Iterator[str]:
    for path, data in tree.read(tree.below(TAPES, LINEAGE_SUFFIX)).items():
        try:
            lineage = parse_lineage(data)
        except TapeError as error:
            yield f"{path}: {error}. Restore it from git, or promote the case again."
            continue
        suite = lineage["suite_name"]
        cases: Collection[str] = ()
        if suite in inventory:
            cases = inventory[suite].cases
        case = lineage.get("case_name") or _owner(path, suite, cases)
        if case not in cases:
            named = f"the case '{case}'" if case else "a case"
            yield (
                f"{path} names {named} of the suite '{suite}', and no committed suite has it. "
                "Restore the case, or remove the tape with `agenttest tapes --prune`."
            )
