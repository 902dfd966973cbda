"""One case, in five phases: prepare, converse, collect, judge, receipt."""
