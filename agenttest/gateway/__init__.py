"""The HTTP server between an agent and its model, and its three back ends: upstream, tape and script."""
