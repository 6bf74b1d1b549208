//! Reads a running command's replies, and ends it if it falls silent or floods its output.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::message::Message;
use super::pipes::MAX_LINE_BYTES;
use super::sandbox::image_path;
use super::session::Session;
use super::settings::Settings;
use crate::produce::confine::ProcessGroup;
use crate::produce::outside::ImageRequest;
use crate::record::evidence::Reply;
use crate::util::error::Result;

/// How many lines that answer nothing a program may write, besides those for each image.
const MAX_OTHER_LINES: usize = 100_000;
const MAX_OTHER_LINES_PER_IMAGE: usize = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a program has to end by itself once all is answered, and its pipes to close once it has ended.
pub(super) const GRACE: Duration = Duration::from_secs(1);

/// How one start ended.
pub(super) struct Ending {
    /// Why images are left, if any are.
    pub failure: Option<String>,
    /// The program's exit code, if it ended by itself.
    pub exit_code: Option<i32>,
}

/// An image of this start, with the reply that it has got.
struct Slot<'a> {
    request: &'a ImageRequest,
    reply: Option<Reply>,
}

/// Follows the output of one start.
pub(super) struct Listener<'a> {
    session: &'a Session<'a>,
    settings: &'a Settings,
    /// Lets the requests go. It is there only while a learner trains.
    on_ready: Option<Sender<()>>,
    /// By the image's id.
    slots: HashMap<&'a str, Slot<'a>>,
    unanswered: usize,
    /// The lines that were not the first reply to an image.
    other_lines: usize,
    /// How many requests had been sent when it last looked.
    sent: usize,
    /// When the program last took a request, answered an image or finished training.
    last_progress: Instant,
}

impl<'a> Listener<'a> {
    /// For a learner, `on_ready` is told when it has finished training.
    pub fn new(
        session: &'a Session<'a>,
        settings: &'a Settings,
        on_ready: Option<Sender<()>>,
    ) -> Self {
        let slots = session.pending.iter().map(|&request| {
            let slot = Slot {
                request,
                reply: None,
            };
            (request.id.as_str(), slot)
        });
        Self {
            session,
            settings,
            on_ready,
            slots: slots.collect(),
            unanswered: session.pending.len(),
            other_lines: 0,
            sent: 0,
            last_progress: Instant::now(),
        }
    }

    /// Records replies until the program ends or must be stopped. Then its whole group is ended.
    pub fn listen(mut self, lines: &Receiver<Vec<u8>>, mut group: ProcessGroup) -> Result<Ending> {
        let max_other_lines =
            MAX_OTHER_LINES + MAX_OTHER_LINES_PER_IMAGE * self.session.pending.len();
        let mut exited_at: Option<Instant> = None;
        loop {
            self.note_sent_requests();
            if self.last_progress.elapsed() > self.allowed_silence() {
                let cause = format!("gave no answer for {} s", self.timeout());
                return Ok(self.ending(&cause, None));
            }
            // A child that the program left behind may hold the pipe open, so its end is not awaited for long.
            let may_write_more = || exited_at.is_none_or(|time| time.elapsed() < GRACE);
            match lines.recv_timeout(POLL_INTERVAL) {
                Ok(line) if line.len() as u64 >= MAX_LINE_BYTES => {
                    return Ok(self.ending("wrote a line of over 1 MiB", None));
                }
                Ok(line) => self.read_line(&line)?,
                Err(RecvTimeoutError::Timeout) if may_write_more() => {
                    if exited_at.is_none() && group.has_exited() {
                        exited_at = Some(Instant::now());
                    }
                }
                Err(_) => {
                    let exit_code = group.wait();
                    let cause = format!("ended with code {}", exit_code.unwrap_or(-1));
                    return Ok(self.ending(&cause, exit_code));
                }
            }
            if self.other_lines > max_other_lines {
                let cause = "flooded its output with lines that answer nothing";
                return Ok(self.ending(cause, None));
            }
        }
    }

    /// However the program ends, it has not failed if it answered everything.
    fn ending(&self, cause: &str, exit_code: Option<i32>) -> Ending {
        Ending {
            failure: (self.unanswered > 0).then(|| cause.to_owned()),
            exit_code,
        }
    }

    fn note_sent_requests(&mut self) {
        let sent = self.session.sent.load(Ordering::Relaxed);
        if sent != self.sent {
            self.sent = sent;
            self.last_progress = Instant::now();
        }
    }

    /// In seconds.
    fn timeout(&self) -> f64 {
        if self.on_ready.is_some() {
            self.settings.training_timeout
        } else {
            self.settings.timeout
        }
    }

    fn allowed_silence(&self) -> Duration {
        if self.unanswered == 0 {
            GRACE
        } else {
            Duration::from_secs_f64(self.timeout())
        }
    }

    fn read_line(&mut self, line: &[u8]) -> Result<()> {
        let Some(message) = Message::parse(line) else {
            self.other_lines += 1;
            return Ok(());
        };
        if message.ready
            && let Some(on_ready) = self.on_ready.take()
            && on_ready.send(()).is_ok()
        {
            self.last_progress = Instant::now();
        }
        if self.record(message)? {
            self.unanswered -= 1;
            self.last_progress = Instant::now();
        } else {
            self.other_lines += 1;
        }
        Ok(())
    }

    /// Records a message's reply, and returns whether it is the first to its image. A later reply that differs makes
    /// the image's reply invalid.
    fn record(&mut self, message: Message) -> Result<bool> {
        let slot = message.id.as_deref().and_then(|id| self.slots.get_mut(id));
        let Some(slot) = slot else {
            return Ok(false);
        };
        let Some(reply) = message.into_reply() else {
            return Ok(false);
        };
        let batch = self.session.batch;
        let Some(first) = &mut slot.reply else {
            slot.reply = Some(reply.clone());
            batch.record(slot.request, reply)?;
            // This only saves space: the whole folder is removed in the end.
            let _ = std::fs::remove_file(image_path(self.session.image_folder, slot.request));
            return Ok(true);
        };
        if *first != reply && !matches!(first, Reply::Invalid(_)) {
            *first = Reply::Invalid("conflicting replies".into());
            batch.record(slot.request, first.clone())?;
        }
        Ok(false)
    }
}
