#!/bin/sh
# Write lock/ from pyproject.toml, with uv. Pins stay where they can; pass --upgrade to move them.
# torch and its CUDA libraries have a file of their own, so that environment.yml can take another build.
set -eu
cd "$(dirname "$0")/.."
all=$(mktemp)
trap 'rm -f "$all"' EXIT
cat lock/*.txt >"$all"
uv pip compile pyproject.toml --extra test --universal --python-version 3.11 --no-annotate --no-header -q -o "$all" "$@"
torch='^(torch==|torchvision==|triton==|nvidia-|cuda-)'
grep -E "$torch" "$all" >lock/torch.txt
grep -vE "$torch" "$all" >lock/packages.txt
