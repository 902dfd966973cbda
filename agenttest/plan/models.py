"""Which models a case runs with, and at which upstream each one is."""

from agenttest.checks.judge import judge
from agenttest.common.values import replace
from agenttest.plan.options import RunOptions
from agenttest.suite.model import Agent, Case, Model, at_an_upstream, choose_model, entry_for


def models_of(case: Case, options: RunOptions) -> list[Model]:
    """The case runs once with each of these."""
    models = case.models
    if options.model:
        models = [choose_model(options.model, case.models, case.other_models)]
    return [_at_endpoint(model, options) for model in models]


def other_models_of(case: Case, model: Model, options: RunOptions) -> list[Model]:
    """The further entries that a call may name. One that names no upstream has that of the case's model."""
    others = []
    for listed in case.suite_models:
        if listed.name not in (model.name, "default"):
            others.append(_at_endpoint(listed, options))
    others += case.other_models  # --endpoint stands for the upstream of `models` alone
    return [at_an_upstream(other, [model]) for other in others]


def judge_of(case: Case, agent: Agent, options: RunOptions) -> Model | None:
    if case.judge is None or not case.asserts(judge.id):
        return None
    return _place_helper(case.judge, case, agent, options)


def user_of(case: Case, agent: Agent, options: RunOptions) -> Model | None:
    if case.user is None or not case.simulates_user:
        return None
    return _place_helper(case.user, case, agent, options)


def or_agents_provider(model: Model, agent: Agent) -> Model:
    """A model that still has no upstream is at its agent's provider."""
    if model.upstream:
        return model
    return replace(model, provider=agent.provider)


def _at_endpoint(model: Model, options: RunOptions) -> Model:
    if not options.endpoint:
        return model
    return replace(model, endpoint=options.endpoint)


def _place_helper(helper: Model, case: Case, agent: Agent, options: RunOptions) -> Model:
    """Give the judge or the simulated user an upstream, which is the same for every model of the case."""
    placed = at_an_upstream(helper, case.models, case.other_models)
    if options.endpoint and not helper.upstream and not _has_own_upstream(helper.name, case):
        return replace(placed, endpoint=options.endpoint)
    return or_agents_provider(placed, agent)


def _has_own_upstream(name: str, case: Case) -> bool:
    """Whether an entry of `other_models` gives this name an upstream, which --endpoint does not replace."""
    entry = entry_for([name], [*case.models, *case.other_models])
    if entry is None or entry in case.models:
        return False
    return bool(entry.upstream)
