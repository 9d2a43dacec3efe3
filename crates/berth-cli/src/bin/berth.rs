fn main() -> std::process::ExitCode {
    berth_cli::berth(std::env::args_os()).into()
}
