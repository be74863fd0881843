//! The `cycloid` command.

fn main() -> std::process::ExitCode {
    cycloid_cli::run(std::env::args_os()).into()
}
