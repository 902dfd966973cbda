"""Freezing a recorded tape, once it has been shown to replay."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from agenttest._version import __version__
from agenttest.common.env_file import keys_in, read_env_file
from agenttest.common.files import json_bytes, sha256, sha256_of_value
from agenttest.common.project import Project, file_name
from agenttest.common.redaction import Redactor
from agenttest.common.values import replace
from agenttest.errors import InvalidFile, Refused
from agenttest.execution.drift import listings_of
from agenttest.execution.workers import interruptible
from agenttest.plan.inputs import case_parts_in
from agenttest.plan.logs import log_files
from agenttest.plan.options import RunOptions
from agenttest.plan.planner import PlannedCase, Planner, RunSettings
from agenttest.promotion.behaviour import behaviour_of
from agenttest.promotion.frozen import Frozen
from agenttest.promotion.notices import RealEffects, large_services, why_unrecorded
from agenttest.promotion.portability import Portability
from agenttest.promotion.proof import Proof, changed_since, in_words, prove
from agenttest.promotion.review import Replacement
from agenttest.render.verdict_text import trials_in_words
from agenttest.report.model import Receipt, Verdict, trials_by_verdict, verdict_key
from agenttest.report.runs import Run
from agenttest.suite.loader import load_suite
from agenttest.suite.model import Suite
from agenttest.tapes import lineage
from agenttest.tapes.format import NewerTape, tape_sha256
from agenttest.tapes.store import changed_parts
from agenttest.workspace.build import scratch_folder

TAPE_ARTIFACT = "tape.jsonl"
_ENV_FILES = (".env", ".env.local")


class Promotion(Struct, frozen=True):
    receipt: Receipt
    destination: str | None = None
    refusal: str | None = None
    learnt: Sequence[str] = ()
    replaced: Replacement | None = None
    warnings: Sequence[str] = ()
    """Why it may not replay in a fresh clone."""


def promote(
    project: Project,
    run: Run,
    receipts: Sequence[Receipt],
    report: Callable[[Promotion], None],
    proofs: int = 1,
    say: Callable[[str, str], None] = lambda level, text: None,
    open_network: bool = False,
) -> None:
    """`say` gets a `note` or a `warning` that is about no one case.

    Raises KeyboardInterrupt if interrupted; each tape is then the old one or the new one."""
    candidates = _Candidates(project, run, open_network)
    ready: list[tuple[Receipt, Proof]] = []
    for trials in trials_by_verdict(receipts).values():
        receipt = next((trial for trial in trials if trial["status"] == "passed"), trials[0])
        try:
            ready.append((receipt, candidates.plan_proof(receipt)))
        except Refused as refusal:
            report(Promotion(receipt, refusal=str(refusal)))
    effects = RealEffects("promote", lambda text: say("note", text))
    for _, proof in ready:
        effects.announce(proof.planned)

    def on_end(place: int) -> None:
        receipt, proof = ready[place]
        promotion = (
            Promotion(receipt, refusal=proof.refusal)
            if proof.refusal
            else _freeze(run, receipt, candidates.verdicts[verdict_key(receipt)], proof)
        )
        warnings = () if promotion.refusal else candidates.portability.new_warnings(proof.planned)
        report(replace(promotion, warnings=warnings))

    with scratch_folder() as scratch, interruptible() as interrupted:
        settings = RunSettings(project, scratch, [run.folder], {proof.planned.suite.path for _, proof in ready})
        prove([proof for _, proof in ready], proofs, settings, interrupted, on_end)
    if interrupted.is_set():
        raise KeyboardInterrupt
    for warning in large_services(run.report["cases"], [(r, proof.tape) for r, proof in ready if not proof.refusal]):
        say("warning", warning)


def _freeze(run: Run, receipt: Receipt, verdict: Verdict, proof: Proof) -> Promotion:
    slot = proof.planned.slot
    old, new = Frozen.in_slot(slot), _lineage(run, receipt, verdict, proof.planned, proof.tape)
    try:
        slot.freeze(proof.tape, new)
    except NewerTape as error:
        return Promotion(receipt, refusal=f"the tape that it would replace is not readable here: {error}")
    replaced = Replacement(slot.stem, old, Frozen.in_slot(slot), rules=proof.planned.agent.rules) if old else None
    return Promotion(receipt, destination=slot.relative, learnt=list(in_words(proof.learnt)), replaced=replaced)


class _Candidates:
    def __init__(self, project: Project, run: Run, open_network: bool) -> None:
        """`open_network` is never taken over from the run, since the proof would send its writes again."""
        self._project, self._run = project, run
        self.verdicts = {verdict_key(verdict): verdict for verdict in run.report["verdicts"]}
        recorded = run.report["options"]
        env_file = project.root / recorded.get("env_file", "")
        options = RunOptions(
            env_file=env_file if env_file.is_file() else None,  # a replay needs no key, but may need pass_env
            profile="replay",
            use_agent=recorded.get("use_agent"),
            timeout=recorded.get("timeout"),
            sandbox=recorded.get("sandbox"),
            open_network=open_network,
        )
        logs = [path for path in log_files() if project.root in path.parents]
        outputs = [run.folder, *(project.root / path for path in run.report["outputs"]), *logs]
        self._planner = Planner(project, options, outputs)
        self.portability = Portability(project, self._planner.inputs.files.repository)
        self._listings = listings_of(run)
        self._suites: dict[str, Suite] = {}

    def plan_proof(self, receipt: Receipt) -> Proof:
        tape, planned = self._tape_of(receipt), self._today(receipt)
        then, now = case_parts_in(receipt["inputs"]), case_parts_in(planned.inputs)
        if then != now:
            raise Refused(f"its {changed_parts(then, now)} changed after the run. Record it again")
        if planned.mode == "script":
            raise Refused("it now has a model_script, so no tape would be played")
        if why := why_unrecorded(planned, receipt, self._run.report["cases"]):
            raise Refused(why)
        self._refuse_namesake(planned)
        self._refuse_keys(tape, receipt)
        listings = self._listings | self._planner.inputs.listings
        return Proof(planned, tape, changed_since(receipt, planned, tape, listings))

    def _refuse_keys(self, tape: bytes, receipt: Receipt) -> None:
        """An agent that loads .env itself has keys that the runner never saw. Lineage keeps the start of the answer."""
        kept = tape + json_bytes(behaviour_of(receipt, self._project.root))
        for file in (self._project.root / name for name in _ENV_FILES):
            values = read_env_file(file) if file.is_file() else {}
            if names := [name for name, value in values.items() if Redactor(keys_in(name, value)).data(kept) != kept]:
                raise Refused(
                    f"its recording holds the value of {', '.join(names)} from {file.name}. Export the variable and "
                    "list it in the agent's secret_env, so that it is redacted, then record it again"
                )

    def _refuse_namesake(self, planned: PlannedCase) -> None:
        """A run of one suite loads no other, so it cannot tell that its name, and with it this tape, is taken."""
        path = planned.slot.lineage().get("suite_path", planned.suite_path)
        file = self._project.root / path
        if not file.is_file() or file.samefile(planned.suite.path):
            return
        try:
            owner = load_suite(file.resolve())
        except InvalidFile:
            raise Refused(f"it would replace a tape of {path}, which does not load. Mend that suite first") from None
        if file_name(owner.name).casefold() == file_name(planned.suite.name).casefold():
            raise Refused(f"it would replace a tape of {path}, a suite of the same name. Change metadata.name in one")

    def _tape_of(self, receipt: Receipt) -> bytes:
        if receipt["status"] != "passed":
            detail = f" ({receipt['failure_kind']})" if receipt["failure_kind"] else ""
            verb = "failed" if receipt["status"] == "failed" else f"was {receipt['status']}"
            raise Refused(f"it {verb}{detail}, and only a passing case is promoted")
        verdict = self.verdicts.get(verdict_key(receipt))
        if verdict is None:
            raise Refused("the report has no verdict on it. Record it again")
        if verdict["status"] != "passed":
            raise Refused(f"its verdict is {verdict['status']}: {trials_in_words(verdict)}")
        if receipt.get("http") == "running":
            raise Refused(
                "a server that is already running cannot be taped. Give the agent a `command` in place of `url`"
            )
        if TAPE_ARTIFACT not in receipt["artifacts"]:
            remedy = "a model_script needs none" if receipt["mode"] == "script" else "run it with --profile record"
            raise Refused(f"it ran in {receipt['mode']} mode and has no tape; {remedy}")
        tape = self._run.artifact(receipt, TAPE_ARTIFACT)
        if tape is None or sha256(tape) != receipt["artifacts"][TAPE_ARTIFACT]["sha256"]:
            raise Refused(f"its tape was {'removed' if tape is None else 'altered'} after the run. Record it again")
        return tape

    def _today(self, receipt: Receipt) -> PlannedCase:
        path = receipt["suite_path"]
        if not (self._project.root / path).is_file():
            raise Refused(f"its suite {path} no longer exists")
        if path not in self._suites:
            self._suites[path] = load_suite((self._project.root / path).resolve())
        suite = self._suites[path]
        case = next((case for case in suite.cases if case.name == receipt["name"]), None)
        if case is None or suite.name != receipt["suite"]:
            raise Refused(f"it is no longer in {path} under that name")
        self._planner.options = replace(self._planner.options, model=receipt["model"])
        return next(self._planner.plan(suite, case))


def _lineage(run: Run, receipt: Receipt, verdict: Verdict, planned: PlannedCase, tape: bytes) -> lineage.Lineage:
    report, parts = run.report, case_parts_in(planned.inputs)
    return {
        "schema_version": lineage.VERSION,
        "suite_name": receipt["suite"],
        "suite_path": receipt["suite_path"],
        "case_name": receipt["name"],
        "model": receipt["model"],
        "provider": receipt["provider"] or "unknown",
        "agent": report["options"].get("use_agent"),
        "model_from_flag": all(model.name != receipt["model"] for model in planned.case.models),
        "promoted_artifacts": [TAPE_ARTIFACT],
        "destination_tape": planned.slot.relative,
        "source_run": report["run_id"],
        "created_at": receipt["kept"]["recorded_at"] if "kept" in receipt else report["started_at"],
        "status": lineage.FRESH,
        "tape_sha256": tape_sha256(tape),
        "case_sha256": sha256_of_value(parts),
        "case_parts": parts,
        **({"fixture_files": lineage.fixture_files(fixtures)} if (fixtures := planned.fixture_identities()) else {}),
        "commit": report["source"]["commit"],
        "dirty": report["source"]["dirty"],
        "source_digest": receipt["inputs"].get("sources", ""),
        "passes": verdict["passes"],
        "trials": verdict["trials"],
        "pass_rate": verdict["passes"] / verdict["trials"],
        "behaviour": behaviour_of(receipt, planned.slot.project.root),
        "agenttest_version": __version__,
    }
