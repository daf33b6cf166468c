name: Publish images

on:
  release:
    types: [published]

permissions:
  contents: read
  packages: write

jobs:
  images:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the package's version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
      - name: Make room for the CUDA image
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Build
        run: containers/build.sh --cuda --images "ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
      - name: Push
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for name in karyoflow karyoflow-align karyoflow-cuda; do
            docker push "ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/$name:${GITHUB_REF_NAME#v}"
          done
