# Cross-builds for 64-bit Arm, and holds the vector kernels to their slow twins on NEON, under qemu.
command -v qemu-aarch64 >/dev/null && command -v aarch64-linux-gnu-gcc >/dev/null ||
  { apt-get update -q && apt-get install -qy --no-install-recommends qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross; }
PATH=$(scripts/rust-env)/bin:$PATH
export CARGO_TARGET_DIR=$CARGO_TARGET_DIR/oldest CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_INCREMENTAL=0
export CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"

cargo test --locked --lib -- placement::tests checkpoint::table gaussian::
# Emulated and unoptimised, a case takes minutes.
PROPTEST_CASES=2 cargo test --locked --test checkpoint -- tables:: budgets:: --skip originals --skip measured
cargo run --locked --quiet -- place examples/placement/ppo-8gpu.json --seconds 600 | grep optimal
