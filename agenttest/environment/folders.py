"""The private folders of a case."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from agenttest.environment.part import Part
from agenttest.plan.planned import PlannedCase, RunSettings
from agenttest.workspace.build import CaseFolders


class Folders(Part):
    def __init__(self, paths: CaseFolders) -> None:
        self.paths = paths

    def placeholders(self) -> Mapping[str, str]:
        return {"workspace": str(self.paths.workspace), "home": str(self.paths.home)}


@contextmanager
def make_folders(planned: PlannedCase, settings: RunSettings) -> Iterator[Folders]:
    paths = CaseFolders.create()
    with ExitStack() as teardown:
        teardown.callback(paths.remove)
        if settings.keep:
            teardown.callback(paths.keep_workspace, settings.folder / planned.kept_workspace)
        yield Folders(paths)
