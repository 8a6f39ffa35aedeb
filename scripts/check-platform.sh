#!/usr/bin/env bash
# Type-checks the code for another platform, on Linux: check-platform.sh [aarch64-apple-darwin | x86_64-apple-darwin | aarch64-unknown-linux-gnu]
# It needs micromamba, and installs conda-forge's Rust, that target's library and zig (for the C dependencies) in target/.
set -euo pipefail
cd "$(dirname "$0")/.."

target="${1:-aarch64-apple-darwin}"
tools="$PWD/target/cross-$target"
[ -d "$tools" ] || micromamba create --yes --prefix "$tools" --channel conda-forge rust=1.94 "rust-std-$target" zig

# zig has its own names for targets, and refuses the flags that name one for clang.
zig_target="$(sed 's/apple-darwin/macos/; s/unknown-//' <<<"$target")"
cat >"$tools/bin/cross-cc" <<SCRIPT
#!/usr/bin/env bash
flags=()
for flag; do [[ "\$flag" == --target=* || "\$flag" == -arch || "\$flag" =~ ^(arm64|x86_64)$ ]] || flags+=("\$flag"); done
exec zig cc -target $zig_target "\${flags[@]}"
SCRIPT
chmod +x "$tools/bin/cross-cc"

# Nothing is linked, so any file will do as V8's library.
PATH="$tools/bin:$PATH" TARGET_CC=cross-cc TARGET_AR="zig ar" RUSTY_V8_ARCHIVE="$PWD/LICENSE" \
  cargo clippy --locked --lib --bins --tests --all-features --target "$target" --target-dir "$tools/build" \
  --config 'target.x86_64-unknown-linux-gnu.linker="cc"' -- -D warnings
