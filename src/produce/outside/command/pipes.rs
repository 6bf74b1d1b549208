//! Reads a program's output streams in bounded memory, each on a thread of its own.
//!
//! The threads are never joined: an unconfined program could keep a pipe open for ever.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A line is cut off at this length.
pub(super) const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_QUEUED_LINES: usize = 64;
const MAX_TAIL_BYTES: usize = 2000;
const READ_BYTES: usize = 8192;

/// The lines of a stream, on a channel that closes at its end.
pub(super) fn read_lines(stream: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::sync_channel(MAX_QUEUED_LINES);
    std::thread::spawn(move || {
        let mut reader = BufReader::new(stream);
        while let Some(line) = next_line(&mut reader) {
            if sender.send(line).is_err() {
                break;
            }
        }
    });
    receiver
}

fn next_line(reader: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let mut limited = reader.take(MAX_LINE_BYTES);
    let len = limited.read_until(b'\n', &mut line).ok()?;
    (len > 0).then_some(line)
}

/// The last lines of a stream.
pub(super) struct Tail {
    bytes: Arc<Mutex<Vec<u8>>>,
    /// Closes when the stream ends.
    ended: Receiver<()>,
}

impl Tail {
    /// Starts to read the stream.
    pub fn follow(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let (still_open, ended) = mpsc::channel();
        let shared = Arc::clone(&bytes);
        std::thread::spawn(move || {
            let mut buffer = [0; READ_BYTES];
            while let Ok(len @ 1..) = stream.read(&mut buffer) {
                let mut tail = shared.lock().expect("no holder panics");
                tail.extend_from_slice(&buffer[..len]);
                drop_oldest_lines(&mut tail);
            }
            drop(still_open);
        });
        Self { bytes, ended }
    }

    /// Waits up to `timeout` for the stream to end, and gives the text that it has by then.
    pub fn finish(self, timeout: Duration) -> String {
        let _ = self.ended.recv_timeout(timeout);
        let bytes = self.bytes.lock().expect("no holder panics");
        String::from_utf8_lossy(&bytes).trim().to_owned()
    }
}

/// Only whole lines go, so that no secret is cut in two and then missed by the redaction.
fn drop_oldest_lines(tail: &mut Vec<u8>) {
    let excess = tail.len().saturating_sub(MAX_TAIL_BYTES);
    if excess == 0 {
        return;
    }
    let newline = tail[excess..].iter().position(|&byte| byte == b'\n');
    let end = newline.map_or(tail.len(), |offset| excess + offset);
    tail.drain(..end);
}
