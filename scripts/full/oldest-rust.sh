# The oldest Rust that Cargo.toml claims builds the libraries and the command. Nothing here depends on
# the optimiser.
PATH=$(scripts/rust-env)/bin:$PATH
export CARGO_TARGET_DIR=$CARGO_TARGET_DIR/oldest CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_INCREMENTAL=0

rustc --version
cargo run --locked --quiet -- place examples/placement/ppo-8gpu.json --seconds 60 | grep optimal
