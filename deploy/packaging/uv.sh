#!/bin/sh
# Where a worker looks first: it leads to the uv that was installed with the wheel.
own=${0%/*}/../../../bin/uv
[ -x "$own" ] || own=uv
exec "$own" "$@"
