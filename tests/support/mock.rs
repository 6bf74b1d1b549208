//! A loopback server that plays a vendor.

use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tiny_http::{Header, Response, Server};

#[derive(Clone)]
#[allow(
    dead_code,
    reason = "each of the two test crates reads only some fields"
)]
pub struct Call {
    /// Counted from 0.
    pub number: usize,
    pub at: Instant,
    pub url: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Box<dyn Read + Send>,
}

pub fn answer(status: u16, body: impl ToString) -> Answer {
    Answer {
        status,
        headers: Vec::new(),
        body: Box::new(std::io::Cursor::new(body.to_string())),
    }
}

pub struct Mock {
    pub address: String,
    calls: Arc<Mutex<Vec<Call>>>,
    server: Arc<Server>,
}

impl Mock {
    pub fn new(script: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Self {
        let (server, calls) = (
            Arc::new(Server::http("127.0.0.1:0").unwrap()),
            Arc::<Mutex<Vec<Call>>>::default(),
        );
        let mock = Self {
            address: format!("http://{}", server.server_addr()),
            calls: calls.clone(),
            server: server.clone(),
        };
        let script = Arc::new(script);
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let (calls, script, at) = (calls.clone(), script.clone(), Instant::now());
                std::thread::spawn(move || {
                    let headers = request
                        .headers()
                        .iter()
                        .map(|one| (one.field.to_string().to_lowercase(), one.value.to_string()));
                    let mut call = Call {
                        number: 0,
                        at,
                        url: request.url().into(),
                        headers: headers.collect(),
                        body: Vec::new(),
                    };
                    request.as_reader().read_to_end(&mut call.body).unwrap();
                    let mut calls = calls.lock().unwrap();
                    call.number = calls.len();
                    calls.push(call.clone());
                    drop(calls);
                    let Answer {
                        status,
                        headers,
                        body,
                    } = script(&call);
                    let headers = headers
                        .iter()
                        .map(|(name, value)| Header::from_bytes(*name, &**value).unwrap())
                        .collect();
                    // The tool may have hung up.
                    let _ =
                        request.respond(Response::new(status.into(), headers, body, None, None));
                });
            }
        });
        mock
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
