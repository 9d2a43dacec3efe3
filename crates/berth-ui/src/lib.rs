//! The planner in a browser: a server on loopback, its JSON API and its page.
//!
//! A request passes the `guard`, is read as a `question`, and waits for its turn at `work`. The `api` answers
//! it as the command line's JSON, and `view` as a stream of progress and HTML for the page in `page/`.

mod api;
mod guard;
mod limits;
mod opening;
mod question;
mod refusal;
mod routes;
mod setup;
mod uploads;
mod view;
mod work;

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use berth_scenario::{Confinement, Error, Loader, Remark, Result};
use serde_json::Value;

pub use opening::Start;
use uploads::Uploads;
use work::Workers;

/// A fixed port lets a bookmark outlive the server.
const USUAL_PORT: u16 = 8642;

/// A search gets the stack that it has on the command line's main thread.
const STACK_BYTES: usize = 8 << 20;

pub struct Server {
    listener: TcpListener,
    port: u16,
    shared: Arc<Shared>,
}

/// What all requests have in common.
struct Shared {
    /// The question that the page shows when its address holds none.
    first_question: Value,
    /// The files that the scenario or plan on the command line names.
    granted_paths: HashSet<String>,
    uploads: Uploads,
    workers: Workers,
}

impl Server {
    /// Reads the file to start with, if there is one, and takes a port on 127.0.0.1.
    pub fn bind(port: Option<u16>, start: Option<Start>) -> Result<Self> {
        let (first_question, granted_paths) = match start {
            Some(start) => start.read_from_disk()?,
            None => (setup::worked_example(), HashSet::new()),
        };
        let listen = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let wanted = port.unwrap_or(USUAL_PORT);
        let listener = match listen(wanted) {
            Err(error) if port.is_none() && error.kind() == ErrorKind::AddrInUse => listen(0),
            bound => bound,
        };
        let listener = listener.map_err(|error| {
            Error::invalid(format!("cannot listen on port {wanted}: {error}; choose another with --port"))
        })?;
        let port = listener.local_addr().map_err(Error::failed)?.port();
        let shared =
            Shared { first_question, granted_paths, uploads: Uploads::new(), workers: Workers::new() };
        Ok(Self { listener, port, shared: Arc::new(shared) })
    }

    pub fn address(&self) -> String {
        format!("http://{}:{}", Ipv4Addr::LOCALHOST, self.port)
    }

    /// Serves until the process ends.
    pub fn run(self) -> io::Result<()> {
        self.listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_stack_size(STACK_BYTES)
            .build()?;
        runtime.block_on(async {
            use axum::serve::ListenerExt;
            // Progress comes in small writes, which must not wait for each other.
            let listener = tokio::net::TcpListener::from_std(self.listener)?.tap_io(|connection| {
                connection.set_nodelay(true).ok();
            });
            axum::serve(listener, routes::router(self.shared)).await
        })
    }
}

impl Shared {
    /// The only way in which a request reaches a file or the network.
    fn loader(&self, tell: impl Fn(Remark) + Send + Sync + 'static) -> Loader {
        let mut loader = Loader::new(tell);
        loader.files = self.uploads.by_name();
        loader.confinement = Some(Confinement {
            granted_paths: self.granted_paths.clone(),
            max_requests: limits::MAX_REQUESTS,
            max_unzipped_bytes: limits::MAX_UNZIPPED_BYTES,
        });
        loader
    }
}
