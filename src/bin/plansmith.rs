//! The `plansmith` command. Its code is in the library, where the Python package calls it too.

fn main() -> std::process::ExitCode {
    plansmith::cli::main(std::env::args_os()).into()
}
