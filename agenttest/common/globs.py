"""Path globs: `*` stays within a folder, `**` crosses folders, and both match dotfiles."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

_ELSEWHERE = ("/", "../", "~/")


def literal_prefix(pattern: str) -> str:
    """The leading part of a pattern that has no wildcard, in whole path components."""
    wildcard = re.search(r"[*?\[]", pattern)
    return pattern[: wildcard.start()].rpartition("/")[0] if wildcard else pattern.rstrip("/")


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A test for paths. `dir/`, and a name without wildcards, also cover what is inside that folder."""
    expressions = [expression for pattern in patterns for expression in _compile(pattern)]
    return lambda path: any(expression.fullmatch(path) for expression in expressions)


@lru_cache(maxsize=4096)
def _compile(pattern: str) -> list[re.Pattern[str]]:
    from wcmatch import glob

    pattern = re.sub(r"^(\./)+", "", pattern)
    bare = pattern.removesuffix("/**").rstrip("/")
    if bare in (".", "") and not pattern.startswith("/"):
        forms = ["**"]
    elif bare != pattern or literal_prefix(pattern) == pattern:
        # `build/**` covers an empty `build`, but `*/**` does not cover every file at the top.
        forms = [f"{bare}/**"] if bare.endswith("*") else [bare, f"{bare}/**"]
    else:
        forms = [pattern]
    translated, _ = glob.translate(forms, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.CASE)
    # A path such as app/[id].tsx also names itself.
    return [re.compile(expression) for expression in [*translated, re.escape(pattern)]]


def escape(text: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", text)


def anchored(pattern: str, folder: str) -> str:
    """A pattern as an absolute one. The part before its first wildcard is resolved, as observed paths are."""
    whole = os.path.normpath(os.path.join(escape(folder), os.path.expanduser(pattern)))
    fixed = literal_prefix(whole)
    resolved = whole if fixed.startswith(folder) or not fixed else escape(os.path.realpath(fixed)) + whole[len(fixed) :]
    return f"{resolved}/" if pattern.endswith("/") else resolved


def path_matcher(patterns: Sequence[str], folder: str) -> Callable[[str], bool]:
    """A test for absolute paths. Relative patterns start at `folder`, but those that begin `**/` match anywhere."""
    if not patterns:
        return lambda _: False
    relative = matcher(pattern for pattern in patterns if not pattern.startswith(_ELSEWHERE))
    absolute = matcher(
        f"/{pattern}" if pattern.startswith("**/") else anchored(pattern, folder)
        for pattern in patterns
        if pattern.startswith((*_ELSEWHERE, "**/"))
    )
    return lambda path: absolute(path) or (path.startswith(f"{folder}/") and relative(path[len(folder) + 1 :]))


def ignore_matcher(patterns: Sequence[str], folder: str) -> Callable[[str], bool]:
    """As `path_matcher`, but for what a pattern with a leading `!` matches, wherever that stands in the list."""
    ignored = path_matcher([pattern for pattern in patterns if not pattern.startswith("!")], folder)
    kept = path_matcher([pattern[1:] for pattern in patterns if pattern.startswith("!")], folder)
    return lambda path: ignored(path) and not kept(path)


def matches_exactly(pattern: str, path: str) -> bool:
    """Without `matcher`'s reach into folders."""
    return path == pattern if literal_prefix(pattern) == pattern else matcher([pattern])(path)
