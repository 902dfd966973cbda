"""A promoted tape with its lineage, read for review."""

from functools import cached_property
from typing import Any

from msgspec import Struct

from agenttest.common.values import as_dict, canonical
from agenttest.errors import TapeError
from agenttest.mcp import messages as mcp
from agenttest.tapes.format import Tape, TapedExchange, read_tape, reply_bytes, revived, tape_sha256
from agenttest.tapes.lineage import Lineage, parse_lineage
from agenttest.tapes.store import TapeSlot
from agenttest.tapes.substitution import Substitution
from agenttest.wire.exchange import Exchange
from agenttest.wire.turn import Call, ModelReply


class Frozen(Struct, frozen=True, dict=True):
    """The two files of a slot, either of which may be absent or damaged."""

    tape_bytes: bytes | None = None
    lineage_bytes: bytes | None = None

    @classmethod
    def in_slot(cls, slot: TapeSlot) -> "Frozen":
        return cls(*(file.read_bytes() if file.is_file() else None for file in (slot.tape_file, slot.lineage_file)))

    def __bool__(self) -> bool:
        return self != Frozen()

    @cached_property
    def _read(self) -> tuple[Tape | None, Lineage, list[str]]:
        tape, lineage, problems = None, {}, []
        try:
            tape = None if self.tape_bytes is None else read_tape(self.tape_bytes)
        except TapeError as error:
            problems.append(f"the tape cannot be read: {error}")
        try:
            lineage = {} if self.lineage_bytes is None else parse_lineage(self.lineage_bytes)
        except TapeError as error:
            problems.append(str(error))
        if self.tape_bytes is None or self.lineage_bytes is None:
            problems.append(f"the {'tape' if self.tape_bytes is None else 'lineage'} is missing")
        elif tape and lineage.get("tape_sha256") not in (None, tape_sha256(self.tape_bytes)):
            problems.append("the tape does not match the hash in its lineage")
        return tape, lineage, problems if self else []

    @property
    def tape(self) -> Tape | None:
        return self._read[0]

    @property
    def lineage(self) -> Lineage:
        return self._read[1]

    @property
    def problems(self) -> list[str]:
        return self._read[2]

    @cached_property
    def steady(self) -> Substitution:
        """Hides the tokens that are known to be new in every run."""
        tokens = [item["recorded"] for item in (self.tape.learnt if self.tape else ()) if item["shape"] != "order"]
        return Substitution(dict.fromkeys(tokens, "<varies>"), tokens)

    @cached_property
    def behaviour(self) -> dict[str, Any]:
        return as_dict(self.steady.value(self.lineage.get("behaviour")))

    @cached_property
    def replies(self) -> dict[TapedExchange, ModelReply]:
        """Of the agent's model calls."""
        taped = self.tape.of_kind("model") if self.tape else ()
        exchanges = {each: self._revived(each) for each in taped}
        return {each: exchange.reply for each, exchange in exchanges.items() if exchange.request.is_model_call}

    @property
    def calls(self) -> list[Call]:
        return [call for reply in self.replies.values() for call in reply.calls]

    def _revived(self, taped: TapedExchange) -> Exchange:
        body = bytearray(reply_bytes(taped.reply, self.steady))
        return Exchange(revived(taped.request), True, taped.reply["status"], body=body, finished=True)

    def answer_to(self, taped: TapedExchange) -> str:
        reply = self._revived(taped)
        said = reply.reply.text if reply.request.is_model_call else reply.body.decode(errors="replace")
        if reply.request.method == mcp.TAPED and (messages := mcp.messages_in(bytes(reply.body))):
            # Ids are the client's own, and progress is new in every run.
            kept = (message for message in messages if mcp.method_of(message) != "notifications/progress")
            said = "\n".join(canonical({k: v for k, v in each.items() if k not in ("jsonrpc", "id")}) for each in kept)
        return f"{reply.status} {said}"
