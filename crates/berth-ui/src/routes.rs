//! The server's addresses, and the reading of each request's body.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use berth_deploy::{DeployOptions, Platform};
use berth_files::{Input, excerpt};
use berth_report::html::live::{self, Brief};
use berth_scenario::{Command, Declaration, SavedPlan};
use futures::{StreamExt, channel::mpsc, future, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::limits::{MAX_QUESTION_BYTES, MAX_SENDING_TIME, MAX_UPLOAD_BYTES};
use crate::question::Question;
use crate::refusal::{Outcome, Refusal, json_response};
use crate::view::Viewer;
use crate::{Shared, Start, api, guard, setup};

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const PAGE_FILES: [(&str, &str, &str); 10] = [
    ("/", HTML, include_str!("../page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/report.css", CSS, live::STYLE),
    ("/page.css", CSS, include_str!("../page/page.css")),
    ("/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/answer.js", SCRIPT, include_str!("../page/answer.js")),
    ("/dom.js", SCRIPT, include_str!("../page/dom.js")),
    ("/fields.js", SCRIPT, include_str!("../page/fields.js")),
    ("/server.js", SCRIPT, include_str!("../page/server.js")),
    ("/state.js", SCRIPT, include_str!("../page/state.js")),
];

/// They ask a search for a policy. The fleet that is opened has its own among its flags, if it scales at all.
const SCALING_OPTIONS: [&str; 3] = ["autoscale", "scale_on", "cold_start"];

type Server = State<Arc<Shared>>;

pub(crate) fn router(shared: Arc<Shared>) -> Router {
    let mut router = Router::new()
        .route("/api/{command}", post(answer))
        .route("/api/files/{name}", put(upload))
        .route("/page/setup", get(fields))
        .route("/page/view/{command}", post(view))
        .route("/page/open", post(open))
        .route("/page/change", post(change))
        .route("/page/compare", post(compare))
        .route("/page/manifests", post(manifests));
    for (path, media_type, text) in PAGE_FILES {
        router = router.route(path, get(move || async move { ([(header::CONTENT_TYPE, media_type)], text) }));
    }
    router
        .fallback(|| async { not_found() })
        .method_not_allowed_fallback(|| async {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "send a scenario with POST, and a file with PUT")
        })
        .layer(axum::middleware::from_fn(guard::guard))
        .with_state(shared)
}

fn not_found() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "there is no such address; POST a scenario to /api/plan")
}

async fn read_body(body: Body, max_bytes: usize, remedy: &str) -> Outcome<Bytes> {
    let too_large = || {
        let message = format!("the request is larger than {} MiB; {remedy}", max_bytes >> 20);
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(MAX_SENDING_TIME, axum::body::to_bytes(body, max_bytes)).await {
        // Reading also fails if the client leaves, and then nobody sees the message.
        Ok(read) => read.map_err(|_| too_large()),
        Err(_) => {
            let message = format!("the request did not arrive within {} s", MAX_SENDING_TIME.as_secs());
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, message))
        }
    }
}

async fn read_json<T: DeserializeOwned>(body: Body) -> Outcome<T> {
    let bytes = read_body(body, MAX_QUESTION_BYTES, "upload files to /api/files/NAME").await?;
    Ok(Input::from_reader("the request", &bytes[..], MAX_QUESTION_BYTES as u64)?.json()?)
}

async fn answer(State(shared): Server, Path(name): Path<String>, body: Body) -> Outcome<Response> {
    let command = api::command(&name).ok_or_else(not_found)?;
    let question = Question::read(read_json(body).await?)?;
    let place = shared.workers.queue()?;
    let answer = place.work(move |interrupt| {
        let loader = shared.loader(|_| {});
        let resolved = question.resolve(command, &loader)?;
        api::answer(command, &resolved, interrupt).map_err(|error| question.blame(error.into()))
    });
    Ok(json_response(answer.await?.json))
}

async fn upload(State(shared): Server, Path(name): Path<String>, body: Body) -> Outcome<Response> {
    let _turn = shared.uploads.turns.acquire().await;
    let contents = read_body(body, MAX_UPLOAD_BYTES, "gzip the file, or give it to the command line").await?;
    Ok(json_response(json!({ "name": shared.uploads.keep(&name, &contents)? }).to_string()))
}

async fn fields(State(shared): Server) -> Response {
    json_response(setup::setup(&shared.first_question).to_string())
}

/// A question, and the flags of a button in its answer.
#[derive(Deserialize)]
struct Asked {
    scenario: Value,
    #[serde(default)]
    flags: Vec<String>,
}

/// Answers with one JSON value on each line, as they come.
async fn view(State(shared): Server, Path(name): Path<String>, body: Body) -> Outcome<Response> {
    let asked: Asked = read_json(body).await?;
    let question = Question::read(asked.scenario)?;
    let (question, command) = match api::command(&name) {
        // The flags state a whole replica, so none of the choices that the search had may stay.
        Some(Command::Replay) => {
            let keep = |option: &Declaration| {
                !option.describes_a_replica() && !SCALING_OPTIONS.contains(&&*option.key)
            };
            (question.with_flags(&asked.flags, keep)?, Command::Replay)
        }
        Some(command) if command.searches() => (question, command),
        _ => return Err(not_found()),
    };
    let (sender, events) = mpsc::unbounded();
    let place = shared.workers.queue()?;
    let refusals = sender.clone();
    let work = place.work(move |interrupt| {
        let viewer = Viewer::new(&shared, sender, interrupt);
        let shown = match command {
            Command::Replay => viewer.replay(&question),
            _ => viewer.search(command, &question),
        };
        shown.map_err(|refusal| question.blame(refusal))
    });
    let work = async move {
        if let Err(refusal) = work.await {
            refusals.unbounded_send(refusal.to_json()).ok();
        }
    };
    // The work is a part of the response's stream, so it is dropped, and so cancelled, when the client leaves.
    let events = stream::select(events, stream::once(work).filter_map(|()| future::ready(None::<Value>)));
    let lines = events.map(|event| Ok::<_, Infallible>(format!("{event}\n")));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

/// The question in an uploaded scenario file or saved plan.
async fn open(State(shared): Server, body: Body) -> Outcome<Response> {
    let name: String = read_json(body).await?;
    let start = match name.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase()).as_deref() {
        Some("toml") => Start::Scenario(name),
        Some("json") => Start::Plan(name),
        _ => {
            let message =
                format!("{} is neither a scenario (.toml) nor a saved plan (.json)", excerpt(&name));
            return Err(Refusal::bad_input(message));
        }
    };
    let place = shared.workers.queue()?;
    let question = place.work(move |_| Ok(start.question(&shared.loader(|_| {}))?)).await?;
    Ok(json_response(question.to_json().to_string()))
}

/// The question with a button's flags added.
async fn change(body: Body) -> Outcome<Response> {
    let asked: Asked = read_json(body).await?;
    let changed = Question::read(asked.scenario)?.with_flags(&asked.flags, |_| true)?;
    Ok(json_response(changed.to_json().to_string()))
}

async fn compare(body: Body) -> Outcome<Response> {
    let [pinned, present]: [Brief; 2] = read_json(body).await?;
    Ok(json_response(Value::from(live::comparison(&pinned, &present)).to_string()))
}

#[derive(Deserialize)]
struct WantedManifests {
    /// The text of a saved plan.
    plan: String,
    to: Platform,
    checkpoint: Option<String>,
}

async fn manifests(State(shared): Server, body: Body) -> Outcome<Response> {
    let WantedManifests { plan, to, checkpoint } = read_json(body).await?;
    let options = DeployOptions { to, checkpoint, confined: true, ..DeployOptions::default() };
    let place = shared.workers.queue()?;
    let yaml =
        place.work(move |_| Ok(berth_deploy::as_one_file(&SavedPlan::from_json(&plan)?.pools, &options)?));
    Ok(json_response(Value::from(yaml.await?).to_string()))
}
