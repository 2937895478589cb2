#!/usr/bin/env bash
# Fetches the libraries of the pom.xml beside this script into the folder named, and prints that folder.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mvn=$("$here/../../../deploy/servers.sh" maven)
PATH=$(dirname "$mvn"):$PATH "$mvn" --batch-mode --quiet --file "$here/pom.xml" \
  -DoutputDirectory="$1" -DmarkersDirectory="$1" dependency:copy-dependencies >&2
echo "$1"
