"""What agenttest can say about itself and about this machine."""
