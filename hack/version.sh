#!/usr/bin/env bash
# Prints the version, which Cargo.toml states. The chart looks for an image with this tag.

# shellcheck source=hack/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

crate_version
