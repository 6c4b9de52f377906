import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from airwaytree import InputError
from airwaytree.study import run_study
from Testing.study.helpers import contents, rows_of, save_tree, statuses


def die_on_case_a(path, analysis, case):
    if case == "a":
        os._exit(9)
    path.write_text("scene")


def test_a_worker_that_dies_fails_only_its_own_case(inputs, out):
    study = run_study([inputs], out, workers=1, write_scene=die_on_case_a)
    assert statuses(study) == ["failed", "done"]
    assert "died" in rows_of(out / "cohort.csv")[0]["reason"]
    assert not (out / "a" / "tree.json").exists()


def test_killed_halfway_and_run_again_equals_a_clean_run(inputs, out, tmp_path, trees):
    for number in range(4):
        save_tree(inputs / f"c{number}.json", trees[number % 3])
    command = [
        sys.executable,
        "-m",
        "airwaytree",
        "analyze",
        inputs,
        "--out",
        out,
        "--workers",
        "2",
        "--progress-lines",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        next(line for line in process.stdout if line.startswith("progress 2 "))
        process.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
        process.stdout.read()  # ends only when the workers, which share the pipe, have gone too
    assert "current" in statuses(run_study([inputs], out))
    run_study([inputs], tmp_path / "clean")
    assert contents(out) == contents(tmp_path / "clean")


@pytest.mark.skipif(sys.platform == "win32", reason="folders cannot be locked")
def test_two_runs_at_once_do_not_share_a_folder(tmp_path, out, trees):
    paths = [save_tree(tmp_path / site / "airway.json", tree) for site, tree in zip("xy", trees, strict=False)]
    with ThreadPoolExecutor(2) as pool:
        studies = list(pool.map(lambda path: run_study([path], out), paths))
    assert [statuses(study) for study in studies] == [["done"], ["done"]]
    assert len(list(out.glob("*/tree.json"))) == 2


def test_a_dask_cluster_gives_the_same_files(inputs, out, tmp_path):
    distributed = pytest.importorskip("distributed")
    (inputs / "broken.json").write_text("{")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        local_directory=tmp_path / "dask",
    ) as cluster:
        assert statuses(run_study([inputs], out, scheduler=cluster.scheduler_address)) == ["done", "done", "failed"]
        assert any(key.startswith("run_task") for key in cluster.scheduler.task_prefixes)
    run_study([inputs], tmp_path / "local")
    assert contents(out) == contents(tmp_path / "local")


def test_a_script_without_the_main_guard_is_told_so(inputs, out, tmp_path):
    run_study([inputs / "a.json"], out)
    script = tmp_path / "script.py"
    script.write_text("from airwaytree import run_study\nrun_study('in', 'out', workers=2)\n")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and '__name__ == "__main__"' in done.stderr.splitlines()[-1]
    assert [row["status"] for row in rows_of(out / "cohort.csv")] == ["ok", "failed"]


@contextmanager
def cluster_of_processes(folder, worker_setup=""):
    """Yields a scheduler's address and process. Both it and its one worker listen on this machine alone."""
    pytest.importorskip("distributed")
    file = folder / "scheduler.json"
    options = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--scheduler-file", file]

    def start(setup, *words):
        command = [sys.executable, "-c", f"{setup}\nfrom dask.__main__ import main; main()", *words, *options]
        return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    scheduler = start("", "scheduler", "--port", "0")
    worker = start(worker_setup, "worker", "--no-nanny", "--nthreads", "1")
    try:
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.1)
        yield json.loads(file.read_text())["address"], scheduler
    finally:
        for process in (worker, scheduler):
            process.kill()
            process.wait()


def test_a_scheduler_that_stops_ends_the_study_with_its_tables(inputs, out, tmp_path):
    with cluster_of_processes(tmp_path) as (address, scheduler), pytest.raises(InputError, match="stopped answering"):
        run_study([inputs], out, scheduler=address, progress=lambda done, *_: done == 1 and scheduler.kill())
    assert [row["status"] for row in rows_of(out / "cohort.csv")] == ["ok", "failed"]


def test_a_worker_without_the_package_is_named(inputs, out, tmp_path):
    lacking = "import sys; sys.modules['airwaytree'] = None"
    with cluster_of_processes(tmp_path, lacking) as (address, _), pytest.raises(InputError, match="does not have airw"):
        run_study([inputs], out, scheduler=address)
    assert [row["status"] for row in rows_of(out / "cohort.csv")] == ["failed", "failed"]
