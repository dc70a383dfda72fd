#!/bin/sh
# Turns a text file into a C string named after it. Usage: embed.sh INPUT OUTPUT
set -eu
name=embedded_$(printf %s "$(basename "$1")" | tr -c 'A-Za-z0-9' _)
{
    echo "const char ${name}[] = {"
    od -An -v -tx1 "$1" | sed "s/ \(..\)/'\\\\x\1',/g"
    echo "0};"
} >"$2"
