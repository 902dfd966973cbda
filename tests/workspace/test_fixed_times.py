import pytest
from support.project import shell


@pytest.mark.slow
def test_fixture_commits_and_file_times_do_not_drift(project):
    project.write("fixture/src/a.txt", "a")
    setup = {"files": [{"path": "lib/b.txt", "content": "b"}], "git_init": True}
    agent = shell("git log --format='%H %at %ct'; stat -c %Y src src/a.txt lib lib/b.txt")
    project.suite(agent, {"setup": setup}, workspace={"from": "fixture"})
    first = project.ok("run").case["output"]
    assert set(first.split()[1:]) == {"1577880000"}
    assert project.ok("run", env={"TZ": "EAST-14", "GIT_AUTHOR_NAME": "Other"}).case["output"] == first


def test_what_setup_commands_make_has_the_fixed_time_and_keeps_its_order(project):
    commands = ["mkdir made; echo x > made/old; sleep 0.05; echo y > new; touch -t 199901020304 dated"]
    agent = shell("for f in . .. .git made made/old new dated; do date -ur $f +%Y; done; ls -t new made/old")
    project.suite(agent, {"setup": {"git_init": True, "commands": commands}})
    assert project.ok("run").case["output"].split() == ["2020"] * 6 + ["1999", "new", "made/old"]
