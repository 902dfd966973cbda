"""What the things that stand around a case have in common."""

from collections.abc import Mapping


class Part:
    """One thing that stands around a case, such as its ports.

    A part that leaves something behind is made by a context manager, which tears it down when the case is over.
    """

    def placeholders(self) -> Mapping[str, str]:
        """The paths and addresses that a suite can name, as in ${gateway}."""
        return {}

    def variables(self) -> Mapping[str, str]:
        """The variables that the agent is started with. They are asked for once the setup commands have run."""
        return {}
