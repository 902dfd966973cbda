"""What the parts share: the options, the scratch folder and the mock."""

import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.contest import Failed, require
from harness.isolation import BASE_ENV
from harness.mock import Mock
from harness.process import Ran, Watcher, timed

WORKLOADS = Path(__file__).resolve().parents[1] / "workloads"


@dataclass(eq=False)
class Bench:
    scratch: Path
    peers: Path
    mock: Mock
    sizes: Sequence[int] | None
    repeats: int | None
    only: Sequence[str] | None
    files: int
    failed: bool = False

    def chosen(self, contenders: Iterable[str]) -> list[str]:
        return [name for name in contenders if not self.only or name in self.only]

    def folder(self, name: str, *workloads: str) -> Path:
        folder = self.scratch / name
        folder.mkdir(parents=True, exist_ok=True)
        for workload in workloads:
            shutil.copy(WORKLOADS / workload, folder)
        return folder

    def run(
        self,
        user: str,
        argv: Sequence[str | Path],
        cwd: Path,
        *,
        mock_calls: int,
        env: Mapping[str, str] | None = None,
        watch: Watcher | None = None,
    ) -> Ran:
        """Each `user` has a HOME that starts empty and then lasts, so that its warm-up pays for first-run set-up."""
        own = {
            "HOME": str(self.folder(f"users/{user}/home")),
            "TMPDIR": str(self.folder(f"users/{user}/tmp")),
            "OPENAI_BASE_URL": self.mock.url,
            "OPENAI_API_KEY": "made-up-key",
            "DO_NOT_TRACK": "1",
        }
        before = self.mock.calls
        ran = timed(argv, cwd, {**BASE_ENV, **own, **(env or {})}, self.scratch / f"users/{user}/last.log", watch)
        require("calls to the mock", self.mock.calls - before, mock_calls)
        return ran

    def note(self, label: str, failure: Failed) -> None:
        self.failed = True
        print(f"{label} FAILED: {failure}", file=sys.stderr)

    def close(self, keep: bool) -> None:
        if keep:
            print(f"Kept {self.scratch}", file=sys.stderr)
        else:
            shutil.rmtree(self.scratch, ignore_errors=True)
