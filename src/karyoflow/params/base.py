"""What parameter groups are made of, and the parameters that analyses share.

A stage takes one group. The command line, YAML files and the Nextflow schema are generated from the fields, so
each needs a default and a description.
"""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_IS_FILE = "file"
_BASES_PER_UNIT = {"": 1, "k": 1_000, "m": 1_000_000}
_SEX_SPELLINGS = {"f": "female", "xx": "female", "m": "male", "xy": "male"}


def _parse_length(value: Any) -> Any:
    found = re.fullmatch(r"([\d.]+(?:e\+?\d+)?) *([km]?)(?:bp?)?", str(value).strip().lower())
    return round(float(found[1]) * _BASES_PER_UNIT[found[2]]) if found else value


def _parse_sex(value: Any) -> Any:
    spelt = str(value).strip().lower()
    return _SEX_SPELLINGS.get(spelt, spelt)


File = Annotated[str | None, _IS_FILE]  # a path or URL, which the plan turns into a staged input
BasePairs = Annotated[int, BeforeValidator(_parse_length)]  # 500000, 500kb or 0.5Mb
Sex = Annotated[Literal["auto", "female", "male"], BeforeValidator(_parse_sex)]
Format = Literal[
    "auto", "matrix", "long", "cells-in-rows", "one-sample", "probes", "anndata", "chisel", "deepcna", "deeptools",
    "depth-of-coverage", "gatk-hdf5", "ginkgo", "karyoflow", "mosdepth", "tangent", "varbin", "wig",
]  # fmt: skip


class Group(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def file_names(cls) -> list[str]:
        """The names of the parameters that are files."""
        return [name for name, field in cls.model_fields.items() if _IS_FILE in field.metadata]


class SeedParams(Group):
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of every random choice.")


class RefineParams(Group):
    refine: bool = Field(
        True, description="Run karyoflow's own models. Without it, stop after our version of the paper's method."
    )


class DeviceParams(Group):
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="Where autoencoders train; auto takes a GPU, if there is one, only with --epochs."
    )


class SexParams(Group):
    sex: Sex = Field("auto", description="Sex of samples that the samplesheet gives none for; auto infers it.")


class ReferenceParams(Group):
    fasta: File = Field(None, description="Reference genome: gives GC content, and is needed to read CRAM.")


class GeneParams(Group):
    genes: File = Field(None, description="BED or GTF of genes, for the gene-level table.")
    cytobands: File = Field(None, description="UCSC cytoband table. Those of hg19, hg38 and T2T are built in.")


class FormatParams(Group):
    format: Format = Field("auto", description="Layout of count and coverage files; auto tells it from each file.")


class GenomeParams(Group):
    genome: str | None = Field(
        None,
        description="hg19 or hg38, whose GC, mappability, blacklist, bands and genes are downloaded once; "
        "or a folder that `karyoflow genome` has prepared.",
    )
