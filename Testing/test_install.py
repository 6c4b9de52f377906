"""The package works from a wheel, away from the checkout."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEAVY = {"torch", "pyro", "numba", "pandas", "matplotlib", "jinja2", "vtk", "slicer", "distributed"}


def test_a_wheel_installed_elsewhere_runs_demo_and_analyze(tmp_path):
    def python(*arguments, **environment):
        command, environment = [sys.executable, *map(str, arguments)], os.environ | environment
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "airwaytree", source / "airwaytree", ignore=shutil.ignore_patterns("__pycache__"))
    for path in (ROOT / "pyproject.toml", ROOT / "README.md", *ROOT.glob("LICENSE*")):
        shutil.copy(path, source)
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl"))
    shutil.rmtree(source)

    python(site / "bin" / "airwaytree", "demo", "--out", "demo", PYTHONPATH=str(site))
    assert (tmp_path / "demo" / "demo.png").read_bytes().startswith(b"\x89PNG")
    assert "RB6" in (tmp_path / "demo" / "synthetic-ct" / "report.html").read_text(encoding="utf-8")

    script = (
        "import sys; from airwaytree.cli.main import main;"
        "assert main(['analyze', 'demo/synthetic-airway.nii.gz', '--out', 'results']) == 0;"
        f"assert all(m.__file__.startswith({str(site)!r}) for n, m in sys.modules.items() if 'airwaytree' in n[:10]);"
        "print(*sys.modules)"
    )
    assert not HEAVY & set(python("-c", script, PYTHONPATH=str(site)).split())
    with (tmp_path / "results" / "cohort.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["status"], row["segments_named"]) == ("ok", "18")
    assert int(row["total_airway_count"]) > 250
