//! Running the `berth` binary from the project's root.

use assert_cmd::Command;

pub fn berth(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).args(args);
    command
}

/// Standard output of a command that must succeed.
pub fn answer(args: &[&str]) -> String {
    String::from_utf8(berth(args).assert().success().get_output().stdout.clone()).unwrap()
}

/// The parsed answer under `--json`.
pub fn json(args: &[&str]) -> serde_json::Value {
    serde_json::from_str(&answer(&[args, &["--json"]].concat())).unwrap()
}

/// Standard error of a command that must exit 2.
pub fn refusal(args: &[&str]) -> String {
    String::from_utf8(berth(args).assert().code(2).get_output().stderr.clone()).unwrap()
}
