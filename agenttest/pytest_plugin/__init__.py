"""The pytest plugin. Whatever pytest a project has loads this module, so it uses nothing that an old one lacks."""

import pytest

_OLDEST_PYTEST = 8

if getattr(pytest, "version_tuple", (0,))[0] >= _OLDEST_PYTEST:
    from agenttest.pytest_plugin.hooks import *  # noqa: F403
else:

    def pytest_report_header() -> str:
        return f"agenttest: off, since it needs pytest {_OLDEST_PYTEST} or later. Run suites with `agenttest run`."
