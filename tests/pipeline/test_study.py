"""Whole studies through the real engine."""

import os
import shutil
import signal
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from pipeline.runs import LEGACY, ROOT, environment, read_sheet, tables, write_sheet

from karyoflow import api
from karyoflow.simulate.demo import write_study

# One thread a task lets two tasks run at once. Small batches split the merged BAM by region.
SCATTERED = ["--threads", "1", "--batch_gb", "0.008"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The samplesheet and file parameters of a merged BAM, per-cell BAMs, a matrix, genotypes and a bulk cohort."""
    return write_study(tmp_path_factory.mktemp("study"), seed=0)


@pytest.fixture(scope="module")
def expected(study, tmp_path_factory):
    outdir = tmp_path_factory.mktemp("expected")
    api.run(study[0], outdir, **study[1])
    found = tables(outdir)
    assert {"cells/plate/segments.tsv", "genotypes/droplets/cells.tsv", "bulk/segments.tsv"} <= set(found)
    return found


@pytest.fixture
def server(study):
    """The address of a web server on the study's folder, and the paths that it has been asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=study[0].parent)) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{web.server_port}", asked
        web.shutdown()


def rows_of(study):
    """With absolute paths, for a samplesheet elsewhere."""
    return [
        row | {name: str(study[0].parent / row[name]) for name in ("file", "snps", "alleles") if row[name]}
        for row in read_sheet(study[0])
    ]


def cell_rows(study, sample, name=None):
    rows = [row for row in rows_of(study) if (row["analysis"], row["sample"]) == ("cells", sample)]
    return [row | {"sample": name or sample} for row in rows]


def test_test_profile_under_the_legacy_parser_gives_the_tables_of_one_machine(nextflow, expected):
    run = nextflow.run("-profile", "test", *SCATTERED, parser=LEGACY)

    assert run.status == 0, run.output
    assert "WARN" not in run.output
    assert tables(run.outdir) == expected
    assert sum("droplets" in tag for tag in run.tasks("COUNT")) > 1
    assert run.tasks("BINS") == ["cells-genome"]
    assert run.tasks("COMPARE") == ["genotypes.droplets.compare"]
    assert "cells/plate/report.html" in (run.outdir / "index.html").read_text()
    assert "nextflow:" in (run.outdir / "pipeline_info/software_versions.yml").read_text()


def test_study_on_a_web_server_under_the_strict_parser_gives_the_same_tables(nextflow, study, server, expected):
    (sheet, files), (server, asked) = study, server
    flags = [word for name, path in files.items() for word in (f"--{name}", path.replace(str(sheet.parent), server))]
    flags[-1] += "?signature=hush"
    # As on a cloud, a task has only copies of the inputs that it declares, and only declared outputs come back.
    (nextflow.folder / "apart.config").write_text("process { scratch = true; stageInMode = 'copy' }")

    run = nextflow.run(
        "--input",
        f"{server}/{sheet.name}?a=b/c",
        *flags,
        *SCATTERED,
        "--keep-duplicates",
        "false",
        "-c",
        "apart.config",
    )

    assert run.status == 0, run.output
    assert tables(run.outdir) == expected
    assert sum("droplets" in tag for tag in run.tasks("COUNT")) > 1, "the remote index was not found"
    assert not [path for path in asked if "plate" in path and not path.endswith(".bam")], "small files need no index"
    assert not [path for path in run.outdir.rglob("*.json") if "hush" in path.read_text()]


def test_resume_counts_nothing_twice(nextflow, study):
    sheet = write_sheet(nextflow.folder / "sheet.csv", cell_rows(study, "plate"))
    flags = ["--input", sheet, *SCATTERED, "-resume"]
    with nextflow.start("run", ROOT, "--outdir", "results", *flags) as process:
        assert any("CELLS:CALL" in line for line in process.stdout)
        os.killpg(process.pid, signal.SIGKILL)
    assert not tables(nextflow.folder / "results")

    killed = nextflow.run(*flags)
    assert killed.status == 0, killed.output
    plate = killed.tasks("COUNT", "CACHED")
    assert plate
    assert not killed.tasks("COUNT")

    write_sheet(sheet, cell_rows(study, "droplets") + cell_rows(study, "plate"))
    added = nextflow.run(*flags)
    assert added.status == 0, added.output
    assert added.tasks("COUNT", "CACHED") == plate
    assert added.tasks("CALL") == ["cells.droplets.call"]

    write_sheet(sheet, cell_rows(study, "plate"))
    changed = nextflow.run(*flags, "--alpha", "0.02")
    assert changed.status == 0, changed.output
    assert (changed.tasks("COUNT"), changed.tasks("GATHER"), changed.tasks("CALL")) == ([], [], ["cells.plate.call"])
    assert [path.name for path in (changed.outdir / "cells").iterdir()] == ["plate"]


def test_corrupt_bam_and_crashing_task_fail_only_their_samples_and_odd_names_stay_text(nextflow, study):
    odd, folder = """a 'b' "c" $(touch ran) `touch ran` ü""", nextflow.folder / """it's "(a)" `touch ran`; & #"""
    folder.mkdir()
    matrix = shutil.copy(cell_rows(study, "matrix")[0]["file"], folder / "`touch ran` x'.tsv.gz")
    broken, crashing = cell_rows(study, "plate", "broken")[:3], cell_rows(study, "plate", "crashing")[:3]
    whole = Path(broken[1]["file"]).read_bytes()
    broken[1]["file"] = folder / "cut.bam"
    broken[1]["file"].write_bytes(whole[: len(whole) // 2])
    rows = [{"sample": odd, "analysis": "cells", "file": matrix}, *broken, *crashing]
    (nextflow.folder / "crash.config").write_text(
        "process.beforeScript = { task.tag == 'cells.crashing.count.1' ? 'exit 137' : '' }"
    )

    run = nextflow.run("--input", write_sheet(folder / "sheet.csv", rows), *SCATTERED, "-c", "crash.config")

    assert run.status == 1, run.output
    assert f"cells/broken: {folder}/cut.bam" in run.output
    assert "cells/crashing: Task cells/crashing/count/1 crashed" in run.output
    failed = [row for row in run.trace if row["status"] == "FAILED"]
    first, second, _ = (row["memory"] for row in failed if "crashing" in row["name"])
    assert first != second
    (bad_input,) = (row for row in failed if "broken" in row["name"])
    assert bad_input["exit"] == "65"
    assert f"cells/broken/count/1 failed: {folder}/cut.bam" in run.output
    assert not [row for row in run.trace if "broken" in row["name"] and row["status"] == "COMPLETED"]
    assert [path.parent.name for path in run.outdir.glob("cells/*/run.json")] == [odd]
    index = (run.outdir / "index.html").read_text()
    assert "cut.bam" in index
    assert "crashed" in index
    assert not list(nextflow.folder.rglob("ran"))
    assert not any("touch ran" in script.read_text() for script in nextflow.folder.glob("work/*/*/.command.sh"))

    def by_hand():
        options = {"cwd": bad_input["workdir"], "env": environment(nextflow.folder), "capture_output": True}
        return subprocess.run(["bash", "-c", f"PATH=$PATH:{ROOT}/bin bash .command.sh"], text=True, **options)

    again = by_hand()
    assert (again.returncode, "cut.bam" in again.stderr) == (65, True)
    broken[1]["file"].write_bytes(whole)
    assert by_hand().returncode == 0
    assert Path(bad_input["workdir"], "tallies").is_dir()


def test_a_sample_is_published_while_another_is_still_running(nextflow, study):
    rows = cell_rows(study, "matrix", "quick") + cell_rows(study, "matrix", "slow")
    published = nextflow.folder / "results/cells/quick/run.json"
    wait = f"timeout 600 sh -c 'until test -e {published}; do sleep 0.2; done'"
    (nextflow.folder / "wait.config").write_text(
        f"""process.beforeScript = {{ task.tag == 'cells.slow.clones' ? "{wait}" : '' }}
        process.maxRetries = 0
        executor.cpus = 4
        executor.memory = 1.TB
        params.partition = 'short'
        params.project = null"""
    )
    sheet = write_sheet(nextflow.folder / "sheet.csv", [row | {"patient": "P"} for row in rows])

    run = nextflow.run("--input", sheet, *SCATTERED, "-c", "wait.config", "--project", "ours", parser=LEGACY)

    assert run.status == 0, run.output
    assert (run.outdir / "cells/slow/run.json").exists()
    assert (run.outdir / "patients/P/cells.tsv").exists()


def test_resume_does_not_outlive_a_change_of_code(nextflow, monkeypatch):
    package = nextflow.folder / "installed/karyoflow"
    shutil.copytree(ROOT / "src/karyoflow", package, ignore=shutil.ignore_patterns("*.nb?"))
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    (nextflow.folder / "a.tsv").touch()
    sheet = write_sheet(nextflow.folder / "sheet.csv", [{"sample": "S", "analysis": "cells", "file": "a.tsv"}])
    flags = ["--input", sheet, "-stub-run", "-resume"]
    assert "not the one in this copy" not in nextflow.run(*flags).output
    with (package / "cells/call.py").open("a") as source:
        source.write("# changed\n")

    run = nextflow.run(*flags)

    assert run.tasks("CALL") == ["cells.S.call"], run.output
    assert "not the one in this copy" in run.output


def test_two_thousand_cells_make_few_tasks_with_short_commands(nextflow):
    rows = [{"sample": "S", "analysis": "cells", "file": f"{cell}.bam"} for cell in range(2000)]
    for row in rows:
        with (nextflow.folder / row["file"]).open("wb") as stream:
            stream.truncate(500_000_000)  # deep cells, in sparse files that a stub run never reads

    run = nextflow.run("--input", write_sheet(nextflow.folder / "sheet.csv", rows), "--threads", "1", "-stub-run")

    assert run.status == 0, run.output
    assert len(run.tasks("COUNT")) > 10
    assert len(run.trace) <= 50
    assert {row["cpus"] for row in run.trace} == {"1"}
    lines = [line for path in nextflow.folder.glob("work/*/*/.command.[rs][uh]*") for line in path.open()]
    assert 0 < max(map(len, lines)) < 1000


def test_crashed_coverage_task_fails_one_tumour_and_not_the_cohort(nextflow, study):
    rows = [row for row in rows_of(study) if row["analysis"] == "bulk"]
    lost = next(row["sample"] for row in rows if row["file"].endswith(".bam"))
    (nextflow.folder / "crash.config").write_text(
        f"process.beforeScript = {{ task.tag == 'bulk.coverage.{lost}' ? 'exit 1' : '' }}"
    )
    flags = ["--targets", study[1]["targets"], "--threads", "1", "-c", "crash.config"]

    run = nextflow.run("--input", write_sheet(nextflow.folder / "sheet.csv", rows), *flags, parser=LEGACY)

    assert run.status == 1, run.output
    assert f"{lost}: Task bulk/coverage/{lost} crashed" in run.output
    called = {line.split()[0] for line in (run.outdir / "bulk/segments.tsv").read_text().splitlines()[1:]}
    assert called
    assert lost not in called


def test_scheduler_is_asked_for_each_labels_resources_whatever_this_machine_has(nextflow, monkeypatch):
    mocks = {"sbatch": 'bash "$1" >/dev/null 2>&1; echo Submitted batch job $$', "squeue": "true"}
    for name, script in mocks.items():
        (nextflow.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (nextflow.folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(nextflow.folder), prepend=os.pathsep)
    (nextflow.folder / "poll.config").write_text("executor.pollInterval = '200ms'")
    (nextflow.folder / "a.tsv").touch()
    sheet = write_sheet(nextflow.folder / "sheet.csv", [{"sample": "a b'", "analysis": "cells", "file": "a.tsv"}])

    run = nextflow.run("--input", sheet, "-profile", "slurm,gpu", "-c", "poll.config", "-stub-run", parser=LEGACY)

    assert run.status == 0, run.output
    (script,) = (text for path in nextflow.folder.glob("work/*/*/.command.run") if "gres" in (text := path.read_text()))
    assert '"device": "cuda"' in (run.outdir / "pipeline_info/tasks.json").read_text()
    for request in ("-J nf-KARYOFLOW_CELLS_CALL_(cells.a_b_.call)", "-c 8", "--mem 24576M", "--gres=gpu:1"):
        assert f"#SBATCH {request}\n" in script


@pytest.mark.parametrize(
    ("file", "flags", "message"),
    [
        ("a.tsv", ["--binsize", "1"], "There is no parameter 'binsize'. Did you mean 'bin_size'?"),
        ("absent.tsv", [], "No such file: {folder}/absent.tsv"),
        ("$(touch ran).tsv", [], "cannot safely stage {folder}/$(touch ran).tsv"),
    ],
)
def test_mistake_stops_the_run_before_any_work(nextflow, file, flags, message):
    for name in ("a.tsv", "$(touch ran).tsv"):
        (nextflow.folder / name).touch()
    sheet = write_sheet(nextflow.folder / "sheet.csv", [{"sample": "S", "analysis": "cells", "file": file}])

    run = nextflow.run("--input", sheet, *flags)

    assert run.status == 1
    assert message.format(folder=nextflow.folder) in run.output
    assert "CELLS" not in run.output
    assert not list(nextflow.folder.rglob("ran"))


def test_a_cloud_executor_from_a_config_file_needs_a_registry(nextflow, monkeypatch):
    monkeypatch.setenv("NXF_PLUGINS_DEFAULT", "false")
    (nextflow.folder / "site.config").write_text("process { withLabel: process_high { executor = 'awsbatch' } }")

    run = nextflow.run("--input", "sheet.csv", "-c", "site.config")

    assert run.status == 1
    assert "give it as --images" in run.output
