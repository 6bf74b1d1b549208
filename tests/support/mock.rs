//! A loopback server that plays a service.

use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tiny_http::{Header, Request, Response, Server};

/// A request that the mock received.
#[derive(Clone)]
#[allow(
    dead_code,
    reason = "each of the two test crates reads only some fields"
)]
pub struct Call {
    /// Counted from 0.
    pub number: usize,
    /// When it arrived.
    pub at: Instant,
    pub url: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// A response for the mock to send.
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Box<dyn Read + Send>,
}

/// A response with no headers of its own.
pub fn answer(status: u16, body: impl ToString) -> Answer {
    Answer {
        status,
        headers: Vec::new(),
        body: Box::new(std::io::Cursor::new(body.to_string())),
    }
}

/// A running server, which stops when it is dropped.
pub struct Mock {
    /// Such as `http://127.0.0.1:4321`.
    pub address: String,
    calls: Arc<Mutex<Vec<Call>>>,
    server: Arc<Server>,
}

impl Mock {
    /// Starts a server that answers each call with `script`, on a thread for each call.
    pub fn new(script: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let calls = Arc::default();
        let mock = Self {
            address: format!("http://{}", server.server_addr()),
            calls: Arc::clone(&calls),
            server: Arc::clone(&server),
        };
        let script = Arc::new(script);
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let at = Instant::now();
                let calls = Arc::clone(&calls);
                let script = Arc::clone(&script);
                std::thread::spawn(move || {
                    let call = receive(&mut request, at, &calls);
                    respond(request, script(&call));
                });
            }
        });
        mock
    }

    /// Every call so far, in the order of their numbers.
    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// Reads a request whole, and adds it to `calls`.
fn receive(request: &mut Request, at: Instant, calls: &Mutex<Vec<Call>>) -> Call {
    let mut headers = Vec::new();
    for header in request.headers() {
        let name = header.field.to_string().to_lowercase();
        headers.push((name, header.value.to_string()));
    }
    let mut body = Vec::new();
    request.as_reader().read_to_end(&mut body).unwrap();
    let mut calls = calls.lock().unwrap();
    let call = Call {
        number: calls.len(),
        at,
        url: request.url().into(),
        headers,
        body,
    };
    calls.push(call.clone());
    call
}

fn respond(request: Request, answer: Answer) {
    let headers = answer
        .headers
        .iter()
        .map(|(name, value)| Header::from_bytes(*name, value.as_str()).unwrap())
        .collect();
    let response = Response::new(answer.status.into(), headers, answer.body, None, None);
    // The tool may have hung up.
    let _ = request.respond(response);
}
