# GAMMA's own search on the stand-in, if GAMMA_TIMELOOP names a checkout of
# maestro-project/gamma-timeloop. Only the import of TimeloopEnv is changed, in a copy.
if [ -z "${GAMMA_TIMELOOP:-}" ]; then
  echo "skipped: GAMMA_TIMELOOP does not name a checkout of gamma-timeloop"
  exit 0
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$GAMMA_TIMELOOP"/src/{gamma_timeloop_env.py,utils.py,in_config} "$scratch"
sed -i 's/^from timeloop_env import/from plansmith.compat.timeloop_env import/' "$scratch/gamma_timeloop_env.py"
pip install --quiet --no-compile --target "$scratch/packages" pandas pyyaml
script=$PWD/tests/python/run_gamma.py
cd "$scratch"
PYTHONPATH=.:packages timeout 300 python "$script"
