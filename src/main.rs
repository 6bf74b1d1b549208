fn main() -> std::process::ExitCode {
    fer_audit::cli::main()
}
