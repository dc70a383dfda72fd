"""Makes pytest report as tools/test-totals.jq expects: a line for each skip, and one of totals."""

import pytest

MESON_SKIP = 77


def count(reporter, *outcomes):
    return sum(len(reporter.stats.get(outcome, ())) for outcome in outcomes)


def pytest_configure(config):
    config.addinivalue_line("markers", "long: left out of `make test`")


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("skipped", ()):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        terminalreporter.write_line(f"SKIP: {report.nodeid}: {' '.join(reason.split())}")
    passed, failed = count(terminalreporter, "passed"), count(terminalreporter, "failed", "error")
    terminalreporter.write_line(f"TOTALS: {passed} passed, {failed} failed")


def pytest_sessionfinish(session, exitstatus):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    nothing_failed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if nothing_failed and count(reporter, "skipped") and not count(reporter, "passed"):
        session.exitstatus = MESON_SKIP
