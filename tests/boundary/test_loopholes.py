"""Ways round the boundary that an agent could stumble into."""

import pytest
from support.project import shell
from support.tools import need
from support.upstream import Reply

NO_WRITES = {"security": {"no_writes_outside_scope": True}}


@pytest.mark.slow
def test_an_erased_trace_and_a_homemade_program_do_not_pass(project):
    need("strace")
    erase = ': > "$(dirname "$AGENTTEST_EVENTS")/trace.log"; exec sleep 0'
    only_cp = {"security": {"exec_allowed": ["cp"]}}
    project.suite(
        shell('eval "$1"'),
        {"name": "erased", "prompt": erase, "expect": NO_WRITES},
        {"name": "real", "prompt": "cp /bin/sh ./copy", "expect": only_cp},
        {"name": "homemade", "prompt": "cp /bin/sh ./cp; ./cp -c :", "expect": only_cp},
    )
    assert project.cli("run").outcomes == {"erased": "unobserved", "real": "passed", "homemade": "security"}


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--sandbox", "--no-sandbox"])
def test_an_agent_that_never_started_is_infra(project, flag):
    need("strace", "bwrap")
    project.write("agent", "#!/nope\n").chmod(0o755)
    traced = {"expect": {"exit_code": 1, **NO_WRITES}}
    project.suite({"command": ["${project}/agent"]}, {"expect": {"exit_code": 127}}, traced)
    assert project.cli("run", flag).outcomes == {"case1": "infra", "case2": "infra"}


def test_the_verify_script_is_hidden_from_the_agent_and_still_runs(project):
    need("bwrap")
    project.write("check.sh", "test -e made # the answer")
    agent = {"command": ["sh", "-c", 'cat "$0"; touch made', "${project}/check.sh"], "sandbox": True}
    project.suite(agent, {"expect": {"output_not_contains": ["answer"], "verify": {"script": "check.sh"}}})
    project.ok("run")


def test_another_projects_state_folder_is_watched(project, tmp_path):
    (tmp_path / "root").mkdir()
    project.suite(shell(f"mkdir {tmp_path}/root/.agenttest"), {"expect": {"security": {"roots": [f"{tmp_path}/root"]}}})
    assert project.cli("run").case["failure_kind"] == "security"


@pytest.mark.slow
def test_embeddings_are_paid_from_the_budget(project, upstream):
    upstream.answer(Reply({"data": [], "usage": {"prompt_tokens": 500}}))
    agent = project.agent("send('/v1/embeddings', {'model': MODEL, 'input': 'a'})")
    project.suite(agent, {"budget": {"tokens": 500}}, {"budget": {"tokens": 499}}, models=upstream.models)
    assert project.cli("run").outcomes == {"case1": "passed", "case2": "budget"}
