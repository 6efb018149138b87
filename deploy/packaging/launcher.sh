#!/bin/sh
# Starts the program of this name that a wheel has installed. uv links to this script.
self=$(readlink -f "$0")
exec "${self%/*}/../lib/wheelfarm/bin/${self##*/}" "$@"
