# A release's files, and the workflow that publishes them.
command -v pkg-config >/dev/null || { apt-get update -q && apt-get install -qy pkg-config; }
"$(scripts/conda-env actionlint actionlint)/bin/actionlint" .github/workflows/*.yml
scripts/dist
scripts/test-dist

echo "-- on glibc 2.28 itself"
old=$(scripts/conda-env glibc sysroot_linux-64=2.28)/x86_64-conda-linux-gnu/sysroot
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tar -xf dist/plansmith-*-linux-x86_64.tar.gz -C "$scratch" --strip-components=1
on_old() { "$old/lib64/ld-linux-x86-64.so.2" --library-path "$old/lib64:$scratch/lib" "$@"; }
on_old "$scratch/bin/plansmith" place examples/placement/ppo-8gpu.json | grep optimal
# The wheel holds the same shared library.
on_old "$old/lib64/libc.so.6" | grep 'version 2.28'
on_old --list "$scratch/lib/libplansmith.so.1" >/dev/null
