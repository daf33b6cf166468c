"""Each analysis through the command line, Python and Nextflow, at a usual size and at ten times it."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.common import KARYOFLOW, measure, parse_options, print_table
from benchmarks.studies import CASES, COLUMNS

ROOT = Path(__file__).parents[1]
PYTHON = "from karyoflow import api; api.run('sheet.csv', 'Python', threads=1)"


def tables(outdir):
    folders = [outdir / name for name in ("cells", "patients", "genotypes", "bulk")]
    return {path.relative_to(outdir): path.read_bytes() for folder in folders for path in folder.rglob("*.tsv*")}


def write_sheet(folder, study):
    padded = [row + "," * (len(COLUMNS) - 1 - row.count(",")) for row in study.rows]
    (folder / "sheet.csv").write_text("\n".join([",".join(COLUMNS), *padded]))


def compare(folder, study):
    write_sheet(folder, study)
    engine = shutil.which("nextflow") or ROOT / "tests/pipeline/engine/nextflow"
    flags = ["--input", "sheet.csv", "--threads", 1, *study.pipeline_flags, "--outdir"]
    commands = {"Nextflow": [engine, "run", ROOT, *flags, "Nextflow"]}
    if not study.pipeline_flags:
        commands = {"CLI": [*KARYOFLOW, "run", *flags, "CLI"], "Python": [sys.executable, "-c", PYTHON], **commands}
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    row = {"Job": study.label}
    for name, command in commands.items():
        cost = measure(command, cwd=folder, env=env)
        row[name] = f"{cost.cpu_s:.1f} s, {cost.peak_mb:,.0f} MB"
    first, *others = (tables(folder / name) for name in commands)
    if others:
        row["Same tables"] = "yes" if first and all(other == first for other in others) else "NO"
    return row | {"Accuracy": study.score(folder / "Nextflow")}


def main():
    scales, rows = [1] if parse_options().quick else [1, 10], []
    with tempfile.TemporaryDirectory() as folder:
        measure([*KARYOFLOW, "demo", "--outdir", folder])  # compiles the kernels
    for case in CASES:
        for scale in scales:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(compare(Path(folder), case(Path(folder), scale)))
    print_table(rows, "CPU seconds, and the peak memory of the largest process")


if __name__ == "__main__":
    main()
