from support.project import shell


def test_fixture_commits_and_file_times_do_not_drift(project):
    project.write("fixture/src/a.txt", "a")
    setup = {"files": [{"path": "lib/b.txt", "content": "b"}], "git_init": True}
    agent = shell("git log --format='%H %at %ct'; stat -c %Y src src/a.txt lib lib/b.txt")
    project.suite(agent, {"setup": setup}, workspace={"from": "fixture"})
    first = project.ok("run").case["output"]
    assert set(first.split()[1:]) == {"1577880000"}
    assert project.ok("run", env={"TZ": "EAST-14", "GIT_AUTHOR_NAME": "Other"}).case["output"] == first
