"""One case, in five phases: prepare, converse, collect, assess, receipt."""
