#!/bin/sh
# Write lock/ from pyproject.toml, with uv. Pins stay where they can; pass --upgrade to move them.
# torch and its CUDA libraries have a file of their own, so that environment.yml can take another build.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
compile() { uv pip compile pyproject.toml --universal --python-version 3.11 --no-annotate --no-header -q "$@"; }

cat lock/*.txt >"$scratch/all"
compile --extra test -o "$scratch/all" "$@"
compile -c "$scratch/all" -o "$scratch/needed"
torch='^(torch==|torchvision==|triton==|nvidia-|cuda-)'
grep -E "$torch" "$scratch/needed" >lock/torch.txt
grep -vE "$torch" "$scratch/needed" >lock/packages.txt
grep -vxFf "$scratch/needed" "$scratch/all" >lock/test.txt
