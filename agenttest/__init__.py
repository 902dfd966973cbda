"""A test runner for LLM agents. Green means it was checked."""

from agenttest._version import __version__

__all__ = [
    "AgentTestError",
    "CaseInfo",
    "FileProblem",
    "InvalidFile",
    "NotPassed",
    "Receipt",
    "Report",
    "Result",
    "SuiteInfo",
    "TurnInfo",
    "UsageError",
    "Verdict",
    "__version__",
    "load_suite",
    "read_report",
    "run",
]

TYPE_CHECKING = False  # type checkers take it as true, and `typing` need not be imported
if TYPE_CHECKING:
    from agenttest.api import CaseInfo, NotPassed, Result, SuiteInfo, TurnInfo, load_suite, read_report, run
    from agenttest.errors import AgentTestError, FileProblem, InvalidFile, UsageError
    from agenttest.report.model import Receipt, Report, Verdict
else:
    # Every command, and every pytest run beside agenttest, imports this module. So its names load on first use.
    def __getattr__(name):
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'agenttest' has no attribute {name!r}")
        modules = map(import_module, ("agenttest.errors", "agenttest.report.model", "agenttest.api"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__():
        return __all__
