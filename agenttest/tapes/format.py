"""Until every caller imports from the modules below: /tmp/w/tapes_imports.py rewrites them."""

from agenttest.tapes.damage import NewerTape as NewerTape
from agenttest.tapes.keys import KEY_IN_QUERY as KEY_IN_QUERY
from agenttest.tapes.keys import without_keys as without_keys
from agenttest.tapes.model import Learnt as Learnt
from agenttest.tapes.model import StoredReply as StoredReply
from agenttest.tapes.model import StoredRequest as StoredRequest
from agenttest.tapes.model import Tape as Tape
from agenttest.tapes.model import TapedExchange as TapedExchange
from agenttest.tapes.reader import read_header as read_header
from agenttest.tapes.reader import read_tape as read_tape
from agenttest.tapes.reader import tape_sha256 as tape_sha256
from agenttest.tapes.run_time import RunTime as RunTime
from agenttest.tapes.stored import reply_bytes as reply_bytes
from agenttest.tapes.stored import revived as revived
from agenttest.tapes.stored import stored_request as stored_request
from agenttest.tapes.writer import with_learnt as with_learnt
from agenttest.tapes.writer import write_tape as write_tape
