"""What changed in many tapes: against a commit, and with what they have in common said once."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

from msgspec import Struct

from agenttest.common.project import TAPES, Project
from agenttest.common.values import as_text, dollars, listing, replace
from agenttest.common.vcs import Repository
from agenttest.errors import UsageError
from agenttest.promotion.frozen import Frozen
from agenttest.promotion.tape_changes import Item, tape_changes
from agenttest.render.sections import Section
from agenttest.suite.agents import Agents
from agenttest.suite.loader import load_suite
from agenttest.suite.model import MatchRules
from agenttest.tapes.store import LINEAGE_SUFFIX, TAPE_SUFFIX, occupied_slots

_MANY = 3
_MOST_NAMES = 40


class Replacement(Struct, frozen=True):
    stem: str
    old: Frozen
    new: Frozen
    renamed_from: str | None = None
    rules: MatchRules | None = None

    @property
    def items(self) -> list[Item]:
        renamed = [Item(f"renamed from {self.renamed_from}")] if self.renamed_from else []
        return [*renamed, *tape_changes(self.old, self.new, self.rules)]


def since(project: Project, ref: str) -> list[Replacement]:
    """The working tree's tapes against those of a commit."""
    old = _tapes_at(project, ref)
    new = {slot.stem: Frozen.in_slot(slot) for slot in occupied_slots(project)}
    gone = {stem: frozen for stem, frozen in old.items() if stem not in new}
    origins: dict[str, str] = {}
    for sameness in (_exchanges, _inputs):  # an equal recording is better evidence than equal inputs
        for stem in (stem for stem in new if stem not in old and stem not in origins):
            mark = sameness(new[stem])
            if origin := next((other for other in gone if mark and sameness(gone[other]) == mark), None):
                origins[stem] = origin
                del gone[origin]
    found = [Replacement(s, old.get(origins.get(s, s), Frozen()), new[s], origins.get(s)) for s in new]
    found += [Replacement(stem, frozen, Frozen()) for stem, frozen in gone.items()]
    changed = sorted((each for each in found if each.renamed_from or each.old != each.new), key=lambda each: each.stem)
    rules_of = cache(partial(_rules, project))
    return [
        replace(each, rules=rules_of(*(as_text(each.new.lineage.get(key)) for key in ("suite_path", "agent"))))
        for each in changed
    ]


def _rules(project: Project, suite_path: str, used: str) -> MatchRules | None:
    """Where the suite or its agent does not load, every difference is told."""
    try:
        agent = Agents(project).find(load_suite(project.root / suite_path), used or None)
    except (UsageError, OSError, ValueError):
        return None
    return agent.rules if agent else None


def _exchanges(frozen: Frozen) -> object:
    return (frozen.tape_bytes or b"").partition(b"\n")[2]


def _inputs(frozen: Frozen) -> object:
    lineage = frozen.lineage
    return lineage.get("case_sha256") and (lineage["case_sha256"], lineage.get("model"), lineage.get("agent"))


def _tapes_at(project: Project, ref: str) -> dict[str, Frozen]:
    repository = Repository.around(project.root)
    if repository is None:
        raise UsageError("diff compares tapes with a commit, so it needs git, and the project in a repository.")
    if (commit := repository.commit(ref)) is None:
        if not repository.output("rev-list", "--all", "--max-count=1").strip():
            raise UsageError("this repository has no commit yet, so there is nothing to compare with. Commit first.")
        if repository.is_shallow():
            raise UsageError(
                f"this shallow clone has no commit '{ref}'. Check the name, or fetch it: `git fetch --deepen=1`, "
                "or `fetch-depth: 2` in actions/checkout for a pull request's base."
            )
        raise UsageError(f"git knows no commit '{ref}'. Name a branch, a tag or a hash, as in `agenttest diff main`.")
    suffixes = (TAPE_SUFFIX, LINEAGE_SUFFIX)
    listed = repository.paths("ls-tree", "-r", "-z", "--name-only", commit, "--", TAPES)
    files = repository.read_at(commit, [path for path in listed if path.endswith(suffixes)])
    stems = {path.removesuffix(suffix) for path in files for suffix in suffixes if path.endswith(suffix)}
    return {s.removeprefix(f"{TAPES}/"): Frozen(*(files.get(s + suffix) for suffix in suffixes)) for s in sorted(stems)}


def sections(replacements: Sequence[Replacement]) -> list[Section]:
    """First the changes that many tapes share, then each tape's own, then the totals."""
    keyed = {each.stem: dict(_with_keys(each.items)) for each in replacements}
    having: dict[tuple[str, int], list[str]] = defaultdict(list)
    for stem, items in keyed.items():
        for key in items:
            having[key].append(stem)
    shared = {key: stems for key, stems in having.items() if len(stems) >= max(min(_MANY, len(keyed)), 2)}
    groups: dict[tuple[str, ...], list[Item]] = defaultdict(list)
    for key, stems in sorted(shared.items(), key=lambda entry: -len(entry[1])):
        groups[tuple(stems)].append(keyed[stems[0]][key])
    found = [Section(_title(stems, len(keyed)), _lines(items)) for stems, items in groups.items()]
    for stem, items in keyed.items():
        if own := [item for key, item in items.items() if key not in shared]:
            found.append(Section(stem, _lines(own)))
    if totals := list(_totals(replacements)):
        found.append(Section("In total", totals))
    return found


def _with_keys(items: Sequence[Item]) -> Iterator[tuple[tuple[str, int], Item]]:
    """A request that is now sent twice is told twice."""
    seen: Counter[str] = Counter()
    for item in items:
        seen[key := item.key or item.words] += 1
        yield (key, seen[key]), item


def _title(stems: Sequence[str], total: int) -> str:
    if len(stems) == total:
        return "In both tapes" if total == 2 else f"In all {total} tapes"
    return f"In {len(stems)} tapes: {listing(list(stems), _MOST_NAMES)}"


def _lines(items: Sequence[Item]) -> list[str]:
    return [line for item in items for line in (item.words, *(f"  {line}" for line in item.diff))]


def _totals(replacements: Sequence[Replacement]) -> Iterator[str]:
    both = [(each.old.behaviour, each.new.behaviour) for each in replacements if each.old and each.new]
    for name, key, shown in (("tokens", "tokens", str), ("cost", "cost_usd", dollars)):
        known = [pair for pair in both if all(_amount(side, key) is not None for side in pair)]
        was, now = (shown(sum(pair[side][key] for pair in known)) for side in (0, 1))
        if was != now:
            yield f"{name}: {was} -> {now}" + (f" (known for {len(known)} of {len(both)})" * (len(known) < len(both)))


def _amount(behaviour: Mapping[str, object], key: str) -> float | None:
    value = behaviour.get(key)
    return value if isinstance(value, int | float) else None
