//! A scripted OpenAI-compatible server on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::project_file;

pub const TTFT_MS: u64 = 30;
pub const TPOT_MS: u64 = 10;
/// What the server's chat template adds to a prompt, which is one token a word.
const TEMPLATE_TOKENS: usize = 7;
/// Requests before the first cell.
pub const WARM_UPS: usize = 2;

pub struct Request {
    /// Its place among the completion requests, from 0.
    pub number: usize,
    pub head: String,
    pub body: Value,
    socket: TcpStream,
}

pub struct Server {
    pub url: String,
    /// The head and body of each completion request.
    pub seen: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Server {
    /// Lists `smollm2` as llama.cpp does.
    pub fn start(script: impl Fn(&mut Request) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self::listing(&project_file("crates/berth-measure/tests/streams/llamacpp/models.json"), script)
    }

    pub fn listing(
        models: &str,
        script: impl Fn(&mut Request) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, models) = (server.seen.clone(), models.to_owned());
        let serve = Arc::new(move |socket: TcpStream| {
            let mut request = Request::read(socket)?;
            if request.head.starts_with("get") {
                return request.status(200, &models);
            }
            {
                let mut seen = seen.lock().unwrap();
                request.number = seen.len();
                seen.push((request.head.clone(), request.body.clone()));
            }
            script(&mut request)
        });
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let serve = serve.clone();
                thread::spawn(move || serve(socket));
            }
        });
        server
    }

    /// Serves the warm-up well, and the rest by the script.
    pub fn after_warm_up(script: impl Fn(&mut Request) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self::start(move |request| if request.number < WARM_UPS { request.serve() } else { script(request) })
    }
}

impl Request {
    fn read(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let (mut reader, mut head) = (BufReader::new(&socket), String::new());
        while reader.read_line(&mut head)? > 2 {}
        let head = head.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        Ok(Self { number: 0, head, body: serde_json::from_slice(&body).unwrap_or_default(), socket })
    }

    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.socket.write_all(bytes.as_ref())
    }

    pub fn status(&mut self, status: u16, body: &str) -> io::Result<()> {
        self.raw(format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len()))
    }

    /// The bytes of a real engine's reply.
    pub fn recorded(&mut self, name: &str) -> io::Result<()> {
        let streams = concat!(env!("CARGO_MANIFEST_DIR"), "/../berth-measure/tests/streams");
        self.raw(std::fs::read(format!("{streams}/{name}.http"))?)
    }

    pub fn event(&mut self, json: Value) -> io::Result<()> {
        self.raw(format!("data: {json}\n\n"))
    }

    /// The headers at once, and these many tokens at the server's pace.
    pub fn tokens(&mut self, count: u64) -> io::Result<()> {
        self.raw("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
        for token in 0..count {
            thread::sleep(Duration::from_millis(if token == 0 { TTFT_MS } else { TPOT_MS }));
            self.event(json!({ "choices": [{ "text": "a" }] }))?;
        }
        Ok(())
    }

    pub fn finish(&mut self, output_tokens: u64, cached_tokens: u64) -> io::Result<()> {
        let prompt = self.body["prompt"].as_str().or(self.body["messages"][0]["content"].as_str()).unwrap();
        let usage = json!({
            "prompt_tokens": prompt.split(' ').count() + TEMPLATE_TOKENS,
            "completion_tokens": output_tokens,
            "prompt_tokens_details": { "cached_tokens": cached_tokens },
        });
        self.event(json!({ "choices": [], "usage": usage }))?;
        self.raw("data: [DONE]\n\n")
    }

    pub fn serve(&mut self) -> io::Result<()> {
        let count = self.body["max_tokens"].as_u64().unwrap();
        self.tokens(count)?;
        self.finish(count, 0)
    }

    /// Says nothing more until the client hangs up.
    pub fn hang(&mut self) -> io::Result<()> {
        self.socket.read(&mut [0]).map(drop)
    }
}
