#!/bin/sh
# The script of every job that the suite submits. The command arrives as arguments, so no shell ever reads it.
exec "$@"
