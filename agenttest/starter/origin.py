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

    authority = url.netloc.rpartition("@")[2]
    if url.scheme == "ssh" and url.username == "git":
        authority = f"git@{authority}"
    pinned = f"git+{url.scheme}://{authority}{url.path}@{vcs['commit_id']}"
    if record.get("subdirectory"):
        pinned += f"#subdirectory={record['subdirectory']}"
    if not url.hostname or not _PLAIN.fullmatch(pinned):
        return None
    return pinned
