"""What an agent may touch: watched roots, scope, system-call tracing and the sandbox."""
