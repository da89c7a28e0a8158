# Fresh random designs against a real Timeloop, if TIMELOOP_MODEL names its timeloop-model.
TIMELOOP_SEED="${TIMELOOP_SEED:-$RANDOM}" TIMELOOP_CASES="${TIMELOOP_CASES:-500}" \
  cargo test --locked --test mapping fresh -- --show-output
