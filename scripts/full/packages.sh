# Every way to get Plansmith runs a placement from outside the checkout.
root=$PWD
problem=$root/examples/placement/ppo-8gpu.json
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

scripts/test c --label-regex core
scripts/consumer package static pkg-config subdirectory fetch

cargo clippy --locked --no-default-features -- -D warnings
cargo install --locked --quiet --path . --root "$scratch/cargo"
"$scratch/cargo/bin/plansmith" place "$problem" | grep optimal

maturin build --release --locked --quiet --out "$scratch/dist"
maturin sdist --out "$scratch/dist"
python3 -m venv "$scratch/venv"
cd "$scratch"
for package in dist/*.whl dist/*.tar.gz "git+file://$root"; do
  venv/bin/pip install --quiet "$package"
  venv/bin/plansmith place "$problem" | grep optimal
  venv/bin/python "$root/examples/placement/place.py"
  venv/bin/pip uninstall --quiet --yes plansmith
done
