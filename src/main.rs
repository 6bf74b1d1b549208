//! The `fer-audit` program. All of it is in the library's `cli/`.

fn main() -> std::process::ExitCode {
    fer_audit::run_command_line()
}
