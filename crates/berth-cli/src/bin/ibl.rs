fn main() -> std::process::ExitCode {
    berth_cli::ibl(std::env::args_os()).into()
}
