# Build with containers/build.sh, from the root of the repository.

# Any glibc image with bash, coreutils and micromamba.
ARG BASE=docker.io/mambaorg/micromamba:2.3.2
FROM ${BASE}
USER root

# The conda-forge package that provides torch; only the image for GPUs has one. Nextflow needs ps to trace a task.
ARG TORCH=
RUN CONDA_OVERRIDE_CUDA=12.9 micromamba create --yes --quiet --prefix /opt/karyoflow --override-channels \
        --channel conda-forge python=3.13 pip procps-ng ${TORCH} \
    && micromamba clean --all --force-pkgs-dirs --yes >/dev/null
# Python must not find packages in a home folder that Apptainer has mounted.
ENV PATH=/opt/karyoflow/bin:$PATH PYTHONNOUSERSITE=1 LC_ALL=C.UTF-8

COPY pyproject.toml requirements.txt /usr/src/karyoflow/
RUN cd /usr/src/karyoflow \
    && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
        >dependencies.txt \
    && pip install --no-cache-dir --quiet --requirement dependencies.txt --constraint requirements.txt

# The demo compiles the numba kernels and lists the fonts, so that no task has to; see sitecustomize.py. numba reuses a
# kernel only on the CPU model that it was compiled for, and only if the source's time stamp is unchanged, which image
# layers round to whole seconds.
ENV NUMBA_CPU_NAME=generic
COPY README.md LICENSE /usr/src/karyoflow/
COPY src /usr/src/karyoflow/src
RUN pip install --no-cache-dir --quiet --no-deps --no-compile /usr/src/karyoflow \
    && package=/opt/karyoflow/lib/python3.13/site-packages/karyoflow \
    && find $package -name '*.py' -exec touch --date 2000-01-01 {} + \
    && python -m compileall -q $package \
    && export NUMBA_CACHE_DIR=/opt/karyoflow/cache/numba MPLCONFIGDIR=/opt/karyoflow/cache/matplotlib \
    && karyoflow demo --quiet --outdir /tmp/demo \
    && chmod -R a+rX /opt/karyoflow/cache \
    && rm -r /tmp/demo
COPY containers/sitecustomize.py /opt/karyoflow/lib/python3.13/site-packages/

LABEL org.opencontainers.image.title=karyoflow org.opencontainers.image.licenses=MIT
# AWS Batch mounts the GPU's driver only into an image that asks for it.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# No USER: Google Batch's bucket mounts need root. The docker and podman profiles run tasks as the caller.
ENTRYPOINT []
CMD ["karyoflow", "--help"]
