"""Path globs: `*` stays within a folder, `**` crosses folders, and both match dotfiles."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache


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
