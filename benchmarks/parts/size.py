"""What a plain `pip install` puts on disk. install.sh makes that install."""

import filecmp
from importlib.metadata import distributions
from pathlib import Path

from harness.bench import Bench
from harness.contest import Failed, require
from harness.project import Project, case
from harness.table import cell, table

CONTENDERS = ["agenttest"]
PACKAGES: list[str] = []
_SOURCE = Path(__file__).resolve().parents[2]
_LEFT_OUT = ("pip", "setuptools")


def _site_packages(install: Path) -> Path:
    """Fails unless the install is of the code and the dependencies in this checkout."""
    site = next(install.glob("lib/python*/site-packages"), install)
    copies = {file: site / file.relative_to(_SOURCE) for file in _SOURCE.glob("agenttest/**/*.py")}
    copies[_SOURCE / "pyproject.toml"] = install / "pyproject.toml"
    if not all(copy.exists() and filecmp.cmp(file, copy) for file, copy in copies.items()):
        raise Failed(f"{install} is missing, or older than this checkout. Run benchmarks/install.sh")
    return site


def _require_https_services(bench: Bench, install: Path) -> None:
    project, url = Project(bench, "size"), "https://api.shop.test"
    stubs = [{"service": "shop", "request": "GET /orders", "replies": [{"text": "none yet"}]}]
    project.write(
        [case("https", "none yet") | {"model_script": [], "stubs": stubs}],
        agent={"command": ["curl", "--silent", f"{url}/orders"]},
        services={"shop": {"url": url}},
    )
    ran = bench.run("size", [install / "bin/agenttest", "run"], project.root, mock_calls=0)
    require("a case with an HTTPS service passed", "1 passed" in ran.output, True)


def _row(name: str, files: set[Path]) -> list[str]:
    stats = [file.stat() for file in files]
    code = sum(file.stat().st_size for file in files if file.suffix == ".pyc")
    sizes = sum(stat.st_size for stat in stats), code, sum(stat.st_blocks * 512 for stat in stats)
    return [name, *(cell(size / 1e6) for size in sizes)]


def run(bench: Bench) -> str:
    install = bench.peers / "agenttest"
    site = _site_packages(install)
    _require_https_services(bench, install)
    owned = {
        (each.name, each.version): {Path(file.locate()).resolve() for file in each.files or ()}
        for each in distributions(path=[str(site)])
    }
    on_disk = {file.resolve() for file in site.rglob("*") if file.is_file()}
    require("files that no distribution lists", sorted(on_disk.difference(*owned.values())), [])
    counted = {" ".join(key): files for key, files in owned.items() if key[0] not in _LEFT_OUT}
    rows = sorted((_row(name, files) for name, files in counted.items()), key=lambda row: -float(row[1]))
    rows.append(_row(f"**all {len(counted)}**", set().union(*counted.values())))
    head = ["Distribution", "MB", "Of that, bytecode", "MB in whole disk blocks"]
    return table("The files of a plain install, without pip and setuptools. A MB is 1,000,000 bytes.", head, rows)
