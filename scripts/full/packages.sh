# Every way to build Plansmith from source runs a placement from outside the checkout. FetchContent and the git
# URL take the last commit.
command -v pkg-config >/dev/null || { apt-get update -q && apt-get install -qy pkg-config; }
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r examples/placement "$scratch/example"
# The crate is built five times, and no step depends on the optimiser.
export CARGO_TARGET_DIR=$CARGO_TARGET_DIR/packages CARGO_PROFILE_RELEASE_OPT_LEVEL=0
export CARGO_TERM_QUIET=true

places() { (cd "$scratch" && "$1" place example/ppo-8gpu.json --seconds 2 --json | grep -o '"makespan_us":[0-9][0-9]*' | sed -n 1p); }

echo "-- cargo install"
cargo install --locked --path . --root "$scratch/cargo"
places cargo/bin/plansmith

export PLANSMITH_BUILD=$scratch/build
cmake -S . -B "$PLANSMITH_BUILD" -G Ninja -DPLANSMITH_CARGO_TARGET_DIR="$CARGO_TARGET_DIR" >/dev/null
cmake --build "$PLANSMITH_BUILD"
scripts/consumer package static pkg-config subdirectory fetch

echo "-- the library without the command"
cargo tree --locked --no-default-features --edges normal >"$scratch/crates"
if grep -E 'clap|comfy-table|indicatif|signal-hook' "$scratch/crates"; then exit 1; fi
cargo clippy --release --locked --no-default-features -- -D warnings

maturin sdist --out "$scratch/dist"
python3 -m venv "$scratch/venv"
cd "$scratch"
for package in dist/*.tar.gz "git+file://$root"; do
  echo "-- pip install $package"
  venv/bin/pip install --quiet --no-cache-dir "$package"
  places venv/bin/plansmith
  venv/bin/python example/place.py >/dev/null
  venv/bin/pip uninstall --quiet --yes plansmith
done
