#!/bin/sh
# Runs one command, sent as a line of base64. Answers with its output, then its status on a line.
read -r encoded
sh -c "$(echo "$encoded" | base64 -d)" </dev/null >"/run/output.$$" 2>&1
status=$?
cat "/run/output.$$"
rm "/run/output.$$"
printf '\n%s' "$status"
