#!/bin/sh
# Make WordNet available to nltk. Usage: sh scripts/wordnet.sh PYTHON
#
# Where nltk's own download cannot be reached, this unpacks Debian's two packages in a scratch folder.
# That installs no system package, leaves apt's own lists alone, and needs no root.
set -eu
python=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" -m alcie.metrics.wordnet 2>"$scratch/log" && exit 0

from_debian() (
    cd "$scratch" && mkdir -p lists/partial cache &&
        set -- -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" \
            -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true &&
        apt-get "$@" update &&
        apt-get "$@" download wordnet-base wordnet-sense-index &&
        for package in ./*.deb; do dpkg -x "$package" root || exit; done
)

echo "nltk has no WordNet and could not download it; trying Debian's packages" >&2
if command -v apt-get >/dev/null && from_debian; then
    "$python" -m alcie.metrics.wordnet "$scratch/root/usr/share/wordnet"
else
    cat "$scratch/log" >&2
    exit 2
fi
