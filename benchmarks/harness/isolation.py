"""Where everything that is measured runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

BASE_ENV = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "LANG": "C.UTF-8"}
_INSIDE = "AGENTTEST_BENCH_ISOLATED"


def isolate(peers: Path) -> None:
    """Start this program again with an empty environment and no network but loopback."""
    if _INSIDE not in os.environ:
        needed = ("unshare", "ip", "curl", "xargs")
        if missing := [name for name in needed if not shutil.which(name, path=BASE_ENV["PATH"])]:
            sys.exit(f"The benchmarks need Linux, and these programs in {BASE_ENV['PATH']}: {', '.join(missing)}")
        env = {**BASE_ENV, _INSIDE: "1", "AGENTTEST_PEERS_DIR": str(peers), "TMPDIR": os.environ.get("TMPDIR", "/tmp")}
        os.execvpe("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv], env)
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("Refusing to start peers: this network namespace has a route out.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
