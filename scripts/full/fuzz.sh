# Fuzzes each parser for FUZZ_SECONDS (120), starting from the stored samples; FUZZ_TARGETS picks
# some. The parsers are safe Rust, so overflow checks stand in for a sanitizer.
tools=$CARGO_TARGET_DIR/tools
[ -x "$tools/bin/cargo-fuzz" ] || cargo install --locked --quiet --debug --root "$tools" cargo-fuzz
export PATH=$tools/bin:$PATH

# The same versions as the library's own build.
cp Cargo.lock fuzz/
flags=(--sanitizer none --dev --target-dir "$CARGO_TARGET_DIR/fuzz")
cargo fuzz build "${flags[@]}"

# Every word in quotes in the source, which includes every key of every format.
words=$CARGO_TARGET_DIR/fuzz/words.txt
grep -rohE '"[A-Za-z_!<:.-]{2,32}"' src | sort -u >"$words"
printf '"%s"\n' 4294967295 18446744073709551615 1e308 '{{ ' ' }}' '{% ' ' %}' >>"$words"

failed=0
for target in ${FUZZ_TARGETS:-$(cargo fuzz list)}; do
  mkdir -p "fuzz/corpus/$target"
  cargo fuzz run "${flags[@]}" "$target" "fuzz/corpus/$target" tests/stored -- \
    -max_total_time="${FUZZ_SECONDS:-120}" -timeout=10 -rss_limit_mb=2048 -max_len=8192 \
    -dict="$words" -verbosity=0 -print_funcs=0 -print_final_stats=1 || failed=1
done
exit $failed
