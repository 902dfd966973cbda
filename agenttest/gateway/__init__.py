"""The HTTP server between an agent and all that it calls, its channels, and the back ends for models."""
