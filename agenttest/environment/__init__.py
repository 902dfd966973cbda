"""The parts that stand around a case, such as its folders, ports and network, and the job that they run in."""
