#!/usr/bin/env bash
# Builds the pipeline's images, under the names that it uses by default.
set -euo pipefail

usage() {
    cat >&2 <<END
Usage: containers/build.sh [--podman] [--cuda] [--sif FOLDER] [--images PREFIX] [--base IMAGE]

  --podman         build with podman, not docker
  --cuda           build karyoflow-cuda too, for -profile gpu
  --sif FOLDER     also write each image to FOLDER for Apptainer; the pipeline looks in containers/
  --images PREFIX  name the images PREFIX/karyoflow:VERSION and so on, as the pipeline's --images does
  --base IMAGE     start from IMAGE, which must be Debian 12 with micromamba
END
    exit 2
}

root=$(cd "$(dirname "$0")/.." && pwd)
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$root/pyproject.toml")
engine=docker prefix=localhost sif='' base='' cuda=''
while (($#)); do
    case $1 in
        --podman) engine=podman ;;
        --cuda) cuda=yes ;;
        --sif) sif=${2:?--sif needs a folder} && shift ;;
        --images) prefix=${2:?--images needs a prefix} && shift ;;
        --base) base=${2:?--base needs an image} && shift ;;
        *) usage ;;
    esac
    shift
done

build() {
    local name=$1 image=$prefix/$1:$version recipe=$2
    shift 2
    "$engine" build --file "$root/containers/$recipe" --tag "$image" ${base:+--build-arg "BASE=$base"} "$@" "$root"
    if [[ $sif ]]; then
        rm -f "$scratch/image.tar"
        "$engine" save --output "$scratch/image.tar" "$image"
        mkdir -p "$sif"
        apptainer build --force --build-arg "archive=$scratch/image.tar" "$sif/$name-$version.sif" \
            "$root/containers/karyoflow.def"
    fi
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
build karyoflow Dockerfile
build karyoflow-align align.Dockerfile
if [[ $cuda ]]; then
    build karyoflow-cuda Dockerfile --build-arg TORCH=pytorch-gpu=2.14
fi
