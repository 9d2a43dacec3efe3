//! `sound` against scripted servers. A busy machine only delays tokens, so times are bounded from below.

use std::collections::HashSet;
use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use super::server::{Request, Server, WARM_UPS};
use super::{Scratch, assert_has};
use crate::run::{answer, berth, refusal};

const OUT: &str = "out.jsonl";
const SMOL: &str = "--model smollm2-135m --silicon b200 --weight-dtype int8";
const ONE_CELL: &str = "--batches 1 --prompts 100 --outputs 12 --reps 1";

struct Sounded {
    status: i32,
    stderr: String,
    answer: Value,
    records: Vec<Value>,
}

fn args(server: &Server, scratch: &Scratch, flags: &str) -> Vec<String> {
    let fixed =
        ["sound", "--json", "--base-url", &server.url, "--out", &scratch.path(OUT)].map(str::to_owned);
    fixed.into_iter().chain(flags.split_whitespace().map(str::to_owned)).collect()
}

fn sound_in(scratch: &Scratch, server: &Server, flags: &str) -> Sounded {
    let output =
        berth(&[]).args(args(server, scratch, flags)).env("BERTH_API_KEY", "sk-secret").output().unwrap();
    Sounded {
        status: output.status.code().unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
        answer: serde_json::from_slice(&output.stdout).unwrap_or_default(),
        records: scratch.lines(OUT),
    }
}

fn sound(server: &Server, flags: &str) -> Sounded {
    sound_in(&Scratch::new(), server, &format!("{SMOL} {flags}"))
}

#[test]
fn a_cell_has_the_batchs_tail_and_the_servers_own_token_counts() {
    let server = Server::after_warm_up(|request| {
        if request.number == WARM_UPS {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        request.tokens(6)?;
        request.finish(6, 0)
    });
    let done = sound(&server, "--batches 3 --prompts 100 --outputs 32 --reps 1 --chat");
    assert_eq!((done.status, done.records.len()), (0, 1), "{}", done.stderr);
    let record = &done.records[0];
    assert_eq!([&record["batch"], &record["avg_prompt_tokens"], &record["avg_output_tokens"]], [3, 100, 6]);
    assert_eq!([&record["schema"], &record["source"]], [&json!(5), &json!("measured")]);
    assert!(record["measured_ttft_ms"].as_f64().unwrap() >= 230.0);
    assert_has(&done.stderr, "stopped after 6 tokens");
    assert_has(&server.seen.lock().unwrap()[0].0, "post /v1/chat/completions");
}

#[test]
fn no_prompt_is_ever_repeated_even_under_one_seed() {
    let server = Server::start(Request::serve);
    for _ in 0..2 {
        assert_eq!(sound(&server, "--batches 3 --prompts 64 --outputs 12 --reps 1 --seed 1").status, 0);
    }
    let seen = server.seen.lock().unwrap();
    let starts: HashSet<_> = seen.iter().map(|(_, body)| &body["prompt"].as_str().unwrap()[..40]).collect();
    assert_eq!((starts.len(), seen.len()), (10, 10));
    assert!(seen.iter().all(|(_, body)| body["ignore_eos"] == true && body["cache_prompt"] == false));
}

#[test]
fn every_kind_of_failure_is_counted_and_never_timed() {
    type Script = fn(&mut Request) -> io::Result<()>;
    let scripts: [(&str, Script); 10] = [
        ("HTTP 429", |r| r.status(429, "slow down")),
        ("HTTP 500", |r| r.recorded("llamacpp/error-invalid-utf8-output")),
        ("HTTP 400", |r| r.recorded("vllm/error-prompt-too-long")),
        ("HTTP 404", |r| r.recorded("vllm/unknown-model")),
        ("error inside a 200", |r| r.recorded("vllm/error-inside-200")),
        ("error inside a 200", |r| r.recorded("llamacpp/error-inside-200")),
        ("reset mid-stream", |r| r.tokens(3)),
        ("timeout", |r| r.tokens(3).and_then(|()| r.hang())),
        ("unusable stream", |r| r.status(200, "<html>")),
        ("unusable stream", |r| {
            r.tokens(0).and_then(|()| (0..99).try_for_each(|_| r.raw(vec![b'x'; 1 << 20])))
        }),
    ];
    for (kind, script) in scripts {
        let server = Server::after_warm_up(move |r| if r.number == WARM_UPS { script(r) } else { r.serve() });
        let timeout = if kind == "timeout" { "3s" } else { "5m" };
        let done =
            sound(&server, &format!("--batches 2 --prompts 100 --outputs 12 --reps 2 --timeout {timeout}"));
        assert_eq!(done.answer["failures"], json!({ kind: 1 }), "{}", done.stderr);
        assert_eq!((done.status, done.records.len()), (1, 1), "{kind}");
    }
}

#[test]
fn a_dying_server_keeps_its_cells_and_resume_does_only_the_rest() {
    let (scratch, flags) =
        (Scratch::new(), format!("{SMOL} --batches 1 --prompts 50,100 --outputs 12 --reps 4"));
    let dying = Server::start(|request| if request.number < WARM_UPS + 2 { request.serve() } else { Ok(()) });
    let first = sound_in(&scratch, &dying, &flags);
    assert_eq!((first.status, first.records.len()), (1, 2));
    assert_has(&first.stderr, "no longer serves");

    let healthy = Server::start(Request::serve);
    let again = sound_in(&scratch, &healthy, &flags);
    assert_eq!((again.status, &again.records), (2, &first.records));
    assert_has(&again.stderr, "already exists");
    assert_has(
        &sound_in(&scratch, &healthy, &format!("{flags} --resume --kv-dtype fp8")).stderr,
        "another model",
    );

    let torn = std::fs::read_to_string(scratch.path(OUT)).unwrap() + r#"{"schema":5,"sili"#;
    scratch.write(OUT, torn);
    let resumed = sound_in(&scratch, &healthy, &format!("{flags} --resume"));
    assert_eq!((resumed.status, &resumed.records[..2]), (0, &first.records[..]));
    assert_eq!(resumed.records.iter().filter(|record| record["avg_prompt_tokens"] == 50).count(), 4);
    assert_eq!((resumed.records.len(), healthy.seen.lock().unwrap().len()), (8, WARM_UPS + 6));
}

#[test]
fn overwrite_spares_the_file_until_there_is_something_to_put_in_it() {
    let scratch = Scratch::new();
    scratch.write(OUT, "\"earlier\"\n");
    let flags = format!("{SMOL} {ONE_CELL} --overwrite");
    assert_eq!(sound_in(&scratch, &Server::start(|r| r.status(500, "")), &flags).records, ["earlier"]);
    assert_eq!(sound_in(&scratch, &Server::start(Request::serve), &flags).records[0]["batch"], 1);
}

#[test]
#[cfg(unix)]
fn ctrl_c_keeps_every_finished_cell() {
    let (reached, third_cell) = mpsc::channel();
    let server = Server::start(move |request| {
        if request.number < WARM_UPS + 2 {
            return request.serve();
        }
        reached.send(()).unwrap();
        request.hang()
    });
    let scratch = Scratch::new();
    let args = args(&server, &scratch, &format!("{SMOL} --batches 1 --prompts 100 --outputs 12 --reps 9"));
    let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"));
    let child = berth.args(args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    third_cell.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_has(&String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap(), "interrupted");
    assert_eq!(scratch.lines(OUT).len(), 2);
}

#[test]
fn a_server_is_not_labelled_as_another_model() {
    let refused = |server: &Server, flags: &str| {
        let done = sound_in(&Scratch::new(), server, &format!("--silicon b200 {ONE_CELL} {flags}"));
        assert_eq!((done.status, done.records.len()), (2, 0), "{}", done.stderr);
        done.stderr
    };
    let llama_cpp = Server::start(Request::serve);
    assert_has(&refused(&llama_cpp, "--model llama3-8b"), "0.13B parameters");
    assert_has(&refused(&llama_cpp, "--model smollm2-135m --model-id other"), "it serves `smollm2`");
    let vllm = Server::listing(r#"{"data":[{"id":"prod","root":"Qwen/Qwen3-8B"}]}"#, Request::serve);
    assert_has(&refused(&vllm, "--model llama3-8b"), "is a qwen model");
    assert_has(&refused(&vllm, "--model qwen3-0.6b"), "8.00B parameters");
    let unlisted = Server::listing("", |request| request.recorded("llamacpp/unknown-model"));
    assert_has(&refused(&unlisted, "--model smollm2-135m --model-id other"), "answers as `smollm2`");
    assert_eq!(sound(&vllm, &format!("{ONE_CELL} --trust-model")).records.len(), 1);
}

#[test]
fn a_cell_that_beats_the_roofline_is_refused() {
    // 270 MB of weights at 0.1 GB/s take 2.7 s a token.
    let scratch = Scratch::new();
    let slow =
        scratch.write("slow.toml", "version = 1\nbf16_tflops = 100\nmemory_gb = 16\nbandwidth_gb_s = 0.1");
    let flags = format!("--model smollm2-135m --silicon {slow} {ONE_CELL}");
    let done = sound_in(&scratch, &Server::start(Request::serve), &flags);
    assert_eq!((done.status, done.records.len()), (2, 0));
    assert_has(&done.stderr, "beats the roofline");
}

#[test]
fn a_cell_from_the_prefix_cache_is_refused() {
    let done = sound(&Server::after_warm_up(|r| r.tokens(12).and_then(|()| r.finish(12, 99))), ONE_CELL);
    assert_eq!((done.status, done.records.len()), (2, 0));
    assert_has(&done.stderr, "99 of 100 prompt tokens from its prefix cache");
}

#[test]
fn cells_beyond_the_servers_context_are_skipped_aloud() {
    let done = sound(&Server::start(Request::serve), "--batches 1 --prompts 100,506 --outputs 12 --reps 1");
    assert_eq!((done.status, done.records.len()), (0, 1));
    assert_has(&done.stderr, "context of 512 tokens");
}

#[test]
fn a_server_that_rejects_extra_fields_is_asked_without_them() {
    let strict =
        Server::start(
            |r| if r.body["ignore_eos"] == true { r.status(400, "extra input") } else { r.serve() },
        );
    assert_eq!(sound(&strict, ONE_CELL).records.len(), 1);
}

#[test]
fn the_key_goes_to_the_server_and_nowhere_else() {
    let echoing =
        Server::start(|request| request.status(401, r#"{"error":{"message":"bad key sk-secret"}}"#));
    let done = sound(&echoing, ONE_CELL);
    assert_has(&echoing.seen.lock().unwrap()[0].0, "authorization: bearer sk-secret");
    assert_has(&done.stderr, "bad key ***");
    assert_eq!(done.status, 1);
}

#[test]
fn a_saved_plan_says_what_is_measured() {
    let scratch = Scratch::new();
    let (plan, out) = (scratch.path("plan.json"), scratch.path(OUT));
    let traffic =
        "plan --model=llama3-70b --silicon=h100-sxm --rate=1 --prompt=500 --output=50 --ttft=p99:5s --out";
    let pick =
        crate::run::json(&[&traffic.split(' ').collect::<Vec<_>>()[..], &[&plan]].concat())["pick"].clone();
    let shown = answer(&["sound", "--mock", "--plan", &plan, "--batches=1", "--reps=1", "--out", &out]);
    assert_has(&shown, "6 records");
    let record = &scratch.lines(OUT)[0];
    assert_eq!([&record["silicon"], &record["layout"]["tp"]], [&pick["silicon"], &pick["tp"]]);
}

#[test]
fn senseless_sizes_are_refused() {
    let out = Scratch::new();
    for flag in
        ["--batches=0", "--batches=99999", "--outputs=1", "--reps=-1", "--weight-bytes=nan", "--timeout=0"]
    {
        let args = ["sound", "--mock", "--model=llama3-8b", "--silicon=l40s", "--out", &out.path(OUT), flag];
        assert_has(&refusal(&args), flag.split('=').next().unwrap());
    }
}

#[test]
fn a_run_on_your_own_accelerator_resumes() {
    let scratch = Scratch::new();
    let (out, silicon) = (scratch.path(OUT), concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cpu.toml"));
    let flags = "sound --mock --resume --model smollm2-135m --node-link-gb-s 25 --batches 1 --prompts 50 --outputs 12";
    for reps in ["1", "3"] {
        let more = ["--silicon", silicon, "--out", &out, "--reps", reps];
        answer(&flags.split(' ').chain(more).collect::<Vec<_>>());
    }
    assert_eq!(std::fs::read_to_string(out).unwrap().lines().count(), 3);
}

#[test]
fn mock_records_say_so_and_cannot_be_resumed_as_measured() {
    let scratch = Scratch::new();
    let flags = format!("sound --mock {SMOL} {ONE_CELL} --out {}", scratch.path(OUT));
    answer(&flags.split(' ').collect::<Vec<_>>());
    let done = sound_in(&scratch, &Server::start(Request::serve), &format!("{SMOL} {ONE_CELL} --resume"));
    assert_eq!(done.records[0]["source"], "mock");
    assert_has(&done.stderr, "mock and measured");
}

#[test]
fn a_trace_is_sent_on_time_whatever_the_server_does() {
    // The first request is answered only after the last has come, which a closed loop would wait for for ever.
    let (last_came, wait) = mpsc::channel();
    let wait = std::sync::Mutex::new(wait);
    let server = Server::after_warm_up(move |request| match request.body["max_tokens"].as_u64().unwrap() {
        10 => wait.lock().unwrap().recv().map_or(Ok(()), |()| request.serve()),
        11 => request.status(429, "busy"),
        _ => last_came.send(()).map_or(Ok(()), |()| request.serve()),
    });
    let scratch = Scratch::new();
    let trace =
        scratch.write("trace.csv", "arrival_s,prompt_tokens,output_tokens\n0,50,10\n0.1,60,11\n0.5,70,12");
    let output =
        berth(&[]).args(args(&server, &scratch, &format!("{SMOL} --trace {trace}"))).output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&answer["requests"], &answer["completed"], &answer["failures"]["HTTP 429"]], [3, 2, 1]);
    let answered = &answer["completed_only"]["ttft_ms"];
    assert!(answered["p99"].as_f64().unwrap() > answered["p50"].as_f64().unwrap());
    assert!(answer["predicted"]["tpot_ms"]["p99"].as_f64().unwrap() > 0.0);
    assert_has(&std::fs::read_to_string(scratch.path(OUT)).unwrap(), "\n0.1,60,11,,,HTTP 429\n0.5,70,12,");
}

#[test]
#[cfg(unix)]
fn a_client_that_is_kept_from_running_says_so() {
    let (reached, first_cell) = mpsc::channel();
    let (go_on, stopped) = mpsc::channel();
    let stopped = std::sync::Mutex::new(stopped);
    let server = Server::after_warm_up(move |request| {
        reached.send(()).unwrap();
        stopped.lock().unwrap().recv().map_or(Ok(()), |()| request.serve())
    });
    let scratch = Scratch::new();
    let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"));
    berth.args(args(&server, &scratch, &format!("{SMOL} {ONE_CELL}")));
    let child = berth.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    first_cell.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
    let pause = format!("kill -STOP {0}; sleep 0.5; kill -CONT {0}", child.id());
    Command::new("sh").args(["-c", &pause]).status().unwrap();
    go_on.send(()).unwrap();
    assert_has(
        &String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap(),
        "fell behind its own schedule",
    );
}
