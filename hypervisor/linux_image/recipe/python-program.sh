#!/bin/sh
# python-program.sh NAME [VENV OPTION]: installs a pinned Python program in /opt/NAME.
set -eu
name=$1
shift
python3 -m venv "$@" "/opt/$name"
"/opt/$name/bin/pip" install --no-cache-dir --disable-pip-version-check --only-binary=:all: \
    --constraint /run/source/requirements.lock "$name"
