"""What an agent's tools talk to: reached through the gateway, and answered by a stub, the tape or the real thing."""
