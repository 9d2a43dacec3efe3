//! Fetching a config from a stand-in for the hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use assert_cmd::assert::Assert;

use crate::run::berth;

const CONFIG: &str =
    r#"{"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": 2, "n_positions": 64, "vocab_size": 99}"#;

/// Has `org/tiny`; `org/down` fails, and `org/portal` is answered by a web page.
fn hub() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match &request[0] {
                line if line.contains("/org/tiny/resolve/main/config.json") => (200, CONFIG),
                line if line.contains("/org/portal/") => (200, "<html>"),
                line if line.contains("/org/down/") => (503, ""),
                _ => (404, ""),
            };
            let sent = if request[0].starts_with("HEAD") { "" } else { body };
            let headers =
                format!("x-repo-commit: abc123\r\ncontent-length: {}\r\nconnection: close", body.len());
            write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{sent}").unwrap();
        }
    });
    url
}

fn inspect(id: &str, home: &Path, offline: bool) -> Assert {
    let mut command = berth(&["inspect", "--model", id]);
    command.env("HF_ENDPOINT", hub()).env("HF_HOME", home).env("NO_PROXY", "127.0.0.1");
    command
        .env_remove("HF_HUB_CACHE")
        .env_remove("HUGGINGFACE_HUB_CACHE")
        .env_remove("HF_TOKEN")
        .env("HF_HUB_OFFLINE", if offline { "1" } else { "0" })
        .assert()
}

#[test]
fn a_config_is_fetched_once_and_then_read_from_the_cache() {
    let home = tempfile::tempdir().unwrap();
    inspect("org/tiny", home.path(), true).code(1);
    let fetched = inspect("org/tiny", home.path(), false).success().get_output().stdout.clone();
    inspect("org/tiny", home.path(), true).success().stdout(fetched);
    assert!(home.path().join("hub/models--org--tiny/snapshots/abc123/config.json").is_file());
}

#[test]
fn a_missing_model_is_bad_input_and_a_faulty_hub_a_failure_that_is_not_cached() {
    let home = tempfile::tempdir().unwrap();
    inspect("org/absent", home.path(), false).code(2);
    inspect("org/down", home.path(), false).code(1);
    inspect("org/portal", home.path(), false).code(1);
    assert!(!home.path().join("hub/models--org--portal/refs").exists());
}

#[test]
fn the_cache_is_the_first_that_the_hubs_client_would_look_in() {
    let places = [
        ("HF_HUB_CACHE", ""),
        ("HUGGINGFACE_HUB_CACHE", ""),
        ("HF_HOME", "hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HOME", ".cache/huggingface/hub"),
    ];
    for (first, (variable, below)) in places.into_iter().enumerate() {
        let root = tempfile::tempdir().unwrap();
        let mut command = berth(&["inspect", "--model", "org/tiny"]);
        command.env("HF_ENDPOINT", hub()).env("NO_PROXY", "127.0.0.1").env("HF_HUB_OFFLINE", "0");
        for (place, (name, _)) in places.into_iter().enumerate() {
            match place < first {
                true => command.env_remove(name),
                false => command.env(name, root.path().join(name)),
            };
        }
        command.env_remove("HF_TOKEN").assert().success();
        assert!(root.path().join(variable).join(below).join("models--org--tiny").is_dir(), "{variable}");
    }
}
