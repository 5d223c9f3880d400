# shellcheck shell=bash
# use_binary sets ENDPOINTSLICE_MIRROR_BIN, building a debug binary unless it is set already.

# shellcheck source=hack/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

use_binary() {
  if [[ -z ${ENDPOINTSLICE_MIRROR_BIN:-} ]]; then
    require cargo "install Rust with rustup"
    # Cargo says where the binary went, whatever sets its target directory.
    ENDPOINTSLICE_MIRROR_BIN=$(
      cargo build --locked --manifest-path "$repository/Cargo.toml" --bin endpointslice-mirror \
        --message-format=json-render-diagnostics | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
    ) || die "the build failed"
  fi
  [[ -x $ENDPOINTSLICE_MIRROR_BIN ]] ||
    die "ENDPOINTSLICE_MIRROR_BIN ($ENDPOINTSLICE_MIRROR_BIN) is not a program: unset it to build one"
  export ENDPOINTSLICE_MIRROR_BIN
}
