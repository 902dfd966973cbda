"""Coverage-guided fuzzing of one parser: `python -m properties.fuzz PARSER FOLDER [libFuzzer's flags]`, in tests/."""

import importlib
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris


def main(name, corpus, *flags):
    atheris.instrument_imports(include=["agenttest"]).__enter__()  # for good, since some imports come late
    parsers = importlib.import_module("properties.parsers")
    parser = getattr(parsers, name)
    Path(corpus).mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(parsers.SAMPLES[parser]):
        Path(corpus, f"sample{number}").write_bytes(sample)
    root = Path(tempfile.mkdtemp(prefix="fuzz-"))
    parsers.prepare(root)

    def read_or_refuse(data):
        with suppress(*parsers.REFUSALS):
            parser(data, root)

    atheris.Setup([name, corpus, "-max_len=4096", "-timeout=20", f"-artifact_prefix={corpus}-", *flags], read_or_refuse)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
