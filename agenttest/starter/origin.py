"""Where CI can install this runner from. It is on no package index, so a name would fetch someone else's code."""

import re
from importlib import metadata
from urllib.parse import urlsplit

from agenttest.common.values import as_dict, as_text, json_or_none

_PLAIN = re.compile(r"[\w.~%+@:/#=-]+", re.ASCII)


def own_git_url() -> str | None:
    try:
        return git_url(metadata.distribution("agenttest-runner").read_text("direct_url.json") or "")
    except metadata.PackageNotFoundError:
        return None


def git_url(direct_url: str) -> str | None:
    """From the installer's direct_url.json: pinned to the commit, without credentials. None for a local source."""
    record = as_dict(json_or_none(direct_url))
    vcs = as_dict(record.get("vcs_info"))
    try:
        url = urlsplit(as_text(record.get("url")))
    except ValueError:
        return None
    if vcs.get("vcs") != "git" or not vcs.get("commit_id") or url.scheme not in ("https", "http", "ssh", "git"):
        return None
    user = "git@" if url.scheme == "ssh" and url.username == "git" else ""
    folder = f"#subdirectory={record['subdirectory']}" if record.get("subdirectory") else ""
    found = f"git+{url.scheme}://{user}{url.netloc.rpartition('@')[2]}{url.path}@{vcs['commit_id']}{folder}"
    return found if url.hostname and _PLAIN.fullmatch(found) else None
