//! The runtime's overhead as a C host sees it: builds `overhead.c` against the library and runs it.
//!
//!     cargo bench --bench runtime

use std::process::Command;

fn main() {
    let library = std::env::current_exe().unwrap().with_file_name("libplansmith.a");
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("overhead");
    let mut compile = Command::new("cc");
    compile.current_dir(env!("CARGO_MANIFEST_DIR")).args([
        "-O2",
        "-Iinclude",
        "benches/runtime/overhead.c",
    ]);
    compile
        .arg(library)
        .args(["-lm", "-lpthread", "-ldl", "-Wl,--gc-sections", "-o"])
        .arg(&program);
    // So that the program can count the library's own allocations.
    compile.arg("-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign");
    assert!(compile.status().expect("there is no C compiler named cc").success());
    assert!(Command::new(program).status().unwrap().success());
}
