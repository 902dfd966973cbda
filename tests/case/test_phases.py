"""What goes into a job and comes out of it, and what a crash leaves behind."""

import json
import pickle
import threading
from contextlib import closing

import pytest

from agenttest.case import phases
from agenttest.common.project import Project
from agenttest.environment.job import Job, SharedByJobs
from agenttest.execution import workers
from agenttest.plan.options import RunOptions
from agenttest.plan.planner import make_plan


@pytest.fixture
def plan(project):
    project.write("fixture/a.txt", "a")
    case = {"model_script": [{"say": "hi"}], "expect": {"output_contains": ["hi"], "no_file_changes": True}}
    project.suite(
        project.agent("print(chat()['content'])", secret_env=["MY_SECRET"]), case, workspace={"from": "fixture"}
    )
    return make_plan(Project(project.root), RunOptions(max_usd=1))


def run(planned, settings):
    with closing(Job(SharedByJobs(settings), threading.Event())) as job:
        return phases.run_case(planned, job)


def test_a_job_takes_and_gives_plain_data(plan, tmp_path):
    receipt = run(*pickle.loads(pickle.dumps((plan.cases[0], plan.settings(tmp_path)))))
    assert (receipt["status"], json.loads(json.dumps(receipt))) == ("passed", receipt)


@pytest.mark.crashes
@pytest.mark.parametrize("phase", ["prepare", "converse", "collect", "assess_case", "fill_receipt"])
def test_a_crash_leaves_its_traceback_without_secrets(plan, tmp_path, monkeypatch, phase):
    def broken_phase(*_):
        raise KeyError("hunter2-hunter2")

    monkeypatch.setenv("MY_SECRET", "hunter2-hunter2")
    monkeypatch.setattr(phases, phase, broken_phase)
    receipt = run(plan.cases[0], plan.settings(tmp_path))
    traceback = (tmp_path / receipt["artifacts"]["traceback.txt"]["path"]).read_text()
    assert (receipt["failure_kind"], "in broken_phase" in traceback) == ("infra", True)
    assert "hunter2" not in traceback + receipt["error"]


def test_a_job_that_breaks_is_not_silent(plan, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "run_case", lambda *_: [][0])
    with pytest.raises(IndexError):
        workers.schedule(plan.cases, plan.settings(tmp_path), 1, threading.Event(), print)
