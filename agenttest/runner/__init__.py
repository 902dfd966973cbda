"""Plan a run, schedule its cases, run one case, and promote what it recorded."""
