//! What the two streams carry when they are not a terminal.

use std::process::Command;

use crate::run::berth;

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    for args in [&["list"][..], &["list", "--json"], &["completions", "bash"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let done = Command::new(env!("CARGO_BIN_EXE_berth")).args(args).stdout(writer).output().unwrap();
        assert_eq!(
            (done.status.code(), String::from_utf8(done.stderr).unwrap()),
            (Some(0), String::new()),
            "{args:?}"
        );
    }
}

#[test]
fn colour_is_left_out_of_a_pipe_and_under_no_color() {
    let coloured = |variables: &[&str]| {
        let mut command = berth(&["inspect", "--model", "llama3-8b", "--silicon", "no-such-chip"]);
        command.env_clear().envs(variables.iter().map(|name| (name, "1")));
        command.assert().code(2).get_output().stderr.contains(&0x1b)
    };
    assert!(!coloured(&[]));
    assert!(coloured(&["CLICOLOR_FORCE"]));
    assert!(!coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}
