# The environment of -profile conda, for karyoflow 0.1.0. Nextflow builds it again whenever this file changes.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pip
  - pip:
      - ..
