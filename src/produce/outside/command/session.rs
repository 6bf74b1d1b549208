//! One start of a command: requests go in on one thread, while another hears the replies.
//!
//! Requests are not held back for replies, so a program may answer in batches of any size, or only at the end.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::ChildStdin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Command;
use super::stage::{Lesson, Stage, Start, write_image};
use crate::produce::confine::{self, Group};
use crate::produce::outside::exam::{Exam, Question};
use crate::record::evidence::Reply;
use crate::util::error::Result;
use crate::util::text;

const LINE_LIMIT: u64 = 1 << 20;
/// Lines that answer nothing: this many, and this many more for each image.
const CHATTER: (usize, usize) = (100_000, 10);
const LAST_WORDS: usize = 2000;
const AT_ONCE: usize = 32;
const TICK: Duration = Duration::from_millis(50);
/// How long it has to end by itself, once all is answered.
const GRACE: Duration = Duration::from_secs(1);

pub struct Ending {
    /// Why images are left, if any are.
    pub fault: Option<String>,
    /// The end of its standard error.
    pub stderr_tail: String,
    pub has_started: bool,
}

#[derive(Deserialize)]
struct Said {
    id: Option<String>,
    scores: Option<BTreeMap<String, Value>>,
    label: Option<String>,
    status: Option<String>,
    #[serde(default)]
    ready: bool,
}

impl Said {
    fn parse(line: &[u8]) -> Option<Self> {
        // Python writes NaN, which is not JSON. Such a line still says which image it is for.
        static ID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"^\s*\{.*"id"\s*:\s*"(\w+)""#).expect("a valid pattern"));
        serde_json::from_slice(line).ok().or_else(|| {
            let id = Some(String::from_utf8_lossy(&ID.captures(line)?[1]).into_owned());
            Some(Self {
                id,
                scores: None,
                label: None,
                status: None,
                ready: false,
            })
        })
    }

    /// `None` for a failure of the program's own, which leaves the image unanswered.
    fn reply(self) -> Option<Reply> {
        Some(match (self.status.as_deref(), self.scores, self.label) {
            (Some("no_face"), ..) => Reply::NoFace,
            (Some("refused"), ..) => Reply::Refused("declined".into()),
            (Some("error"), ..) => return None,
            (None | Some("ok"), Some(scores), _) => Reply::scores(
                scores
                    .into_iter()
                    .map(|(label, score)| (label, score.as_f64())),
            ),
            (None | Some("ok"), None, Some(label)) => Reply::Label(label),
            _ => Reply::Invalid("malformed reply".into()),
        })
    }
}

pub(super) fn run(
    command: &Command,
    exam: &Exam,
    stage: &Stage,
    lesson: Option<&Lesson>,
) -> Result<Ending> {
    let pending = exam.pending();
    let Start {
        mut group,
        images,
        folder: _folder,
    } = stage.start(command, lesson)?;
    let pipes = group
        .0
        .stdin
        .take()
        .zip(group.0.stdout.take())
        .zip(group.0.stderr.take());
    let ((input, output), errors) = pipes.expect("all three are piped");
    let (lines, (tail, errors_ended)) = (lines_of(output), tail_of(errors));
    let (sent, (ready, is_ready)) = (AtomicUsize::new(0), mpsc::channel());
    let listener = Listener {
        command,
        exam,
        images: &images,
        sent: &sent,
        ready: lesson.map(|_| ready),
    };
    let (fed, heard) = std::thread::scope(|scope| {
        let pending = &pending;
        let heard = scope.spawn(move || listener.hear(pending, &lines, group));
        let fed = feed(
            exam,
            pending,
            input,
            &images,
            &sent,
            lesson.map(|lesson| (lesson, is_ready)),
        );
        (fed, heard.join().expect("hearing does not panic"))
    });
    let (fault, code) = fed.and(heard)?;
    let _ = errors_ended.recv_timeout(GRACE);
    let tail = String::from_utf8_lossy(&tail.lock().expect("no holder panics"))
        .trim()
        .to_owned();
    let secrets: Vec<_> = command
        .settings
        .pass_env
        .iter()
        .filter_map(|name| std::env::var(name).ok())
        .collect();
    Ok(Ending {
        fault,
        stderr_tail: text::redacted(&tail, &secrets),
        has_started: code != Some(confine::NOT_STARTED.into()),
    })
}

/// Ends quietly when the program does. A learner gets no test image until it has finished training.
fn feed(
    exam: &Exam,
    pending: &[&Question],
    mut input: ChildStdin,
    images: &Path,
    sent: &AtomicUsize,
    lesson: Option<(&Lesson, Receiver<()>)>,
) -> Result<()> {
    if lesson.is_some_and(|(lesson, is_ready)| {
        writeln!(input, "{}", lesson.request).is_err() || is_ready.recv().is_err()
    }) {
        return Ok(());
    }
    for questions in pending.chunks(AT_ONCE) {
        let request = |question: &&Question| {
            let image = write_image(exam.gallery, question, images)?;
            Ok(format!(
                "{}\n",
                json!({"id": question.id, "image": image.to_string_lossy()})
            ))
        };
        if input
            .write_all(
                questions
                    .par_iter()
                    .map(request)
                    .collect::<Result<String>>()?
                    .as_bytes(),
            )
            .is_err()
        {
            break;
        }
        sent.fetch_add(questions.len(), Ordering::Relaxed);
    }
    Ok(())
}

struct Listener<'a> {
    command: &'a Command,
    exam: &'a Exam<'a>,
    images: &'a Path,
    sent: &'a AtomicUsize,
    /// There while a learner trains.
    ready: Option<Sender<()>>,
}

impl Listener<'_> {
    /// Returns why images are left, and the program's exit code if it ended by itself. Then the group is ended.
    fn hear(
        mut self,
        pending: &[&Question],
        lines: &Receiver<Vec<u8>>,
        mut group: Group,
    ) -> Result<(Option<String>, Option<i32>)> {
        let mut asked: HashMap<_, (_, Option<Reply>)> = pending
            .iter()
            .map(|&question| (question.id.as_str(), (question, None)))
            .collect();
        let (mut left, mut chatter, mut sent, mut since) = (pending.len(), 0, 0, Instant::now());
        let mut ended = None;
        let fault = loop {
            let settings = &self.command.settings;
            let patience = if self.ready.is_some() {
                settings.training_timeout
            } else {
                settings.timeout
            };
            if std::mem::replace(&mut sent, self.sent.load(Ordering::Relaxed)) != sent {
                since = Instant::now();
            }
            if since.elapsed()
                > if left == 0 {
                    GRACE
                } else {
                    Duration::from_secs_f64(patience)
                }
            {
                break format!("gave no answer for {patience} s");
            }
            let line = match lines.recv_timeout(TICK) {
                Ok(line) if line.len() as u64 >= LINE_LIMIT => {
                    break "wrote a line of over 1 MiB".into();
                }
                Ok(line) => line,
                // A child that it left behind may be holding the pipe open.
                Err(RecvTimeoutError::Timeout)
                    if ended.is_none_or(|ended: Instant| ended.elapsed() < GRACE) =>
                {
                    ended = ended.or(group.0.try_wait().ok().flatten().map(|_| Instant::now()));
                    continue;
                }
                Err(_) => {
                    let code = group.0.wait().ok().and_then(|status| status.code());
                    return Ok((
                        (left > 0).then(|| format!("ended with code {}", code.unwrap_or(-1))),
                        code,
                    ));
                }
            };
            let said = Said::parse(&line);
            if said.as_ref().is_some_and(|said| said.ready)
                && self
                    .ready
                    .take()
                    .is_some_and(|ready| ready.send(()).is_ok())
            {
                since = Instant::now();
            }
            match said.and_then(|mut said| {
                Some((asked.get_mut(said.id.take()?.as_str())?, said.reply()?))
            }) {
                Some(((question, heard @ None), reply)) => {
                    self.exam.record(question, heard.insert(reply).clone())?;
                    let _ = std::fs::remove_file(self.images.join(format!("{}.png", question.id)));
                    (left, since) = (left - 1, Instant::now());
                    continue;
                }
                Some(((question, Some(first)), second))
                    if *first != second && !matches!(first, Reply::Invalid(_)) =>
                {
                    *first = Reply::Invalid("conflicting replies".into());
                    self.exam.record(question, first.clone())?;
                }
                _ => {}
            }
            chatter += 1;
            if chatter > CHATTER.0 + CHATTER.1 * pending.len() {
                break "flooded its output with lines that answer nothing".into();
            }
        };
        Ok(((left > 0).then_some(fault), None))
    }
}

/// The reader is not waited for: an unconfined program could keep its pipe open for ever.
fn lines_of(output: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::sync_channel(64);
    std::thread::spawn(move || {
        let mut reader = BufReader::new(output);
        loop {
            let mut line = Vec::new();
            if !matches!(
                reader
                    .by_ref()
                    .take(LINE_LIMIT)
                    .read_until(b'\n', &mut line),
                Ok(1..)
            ) || sender.send(line).is_err()
            {
                break;
            }
        }
    });
    lines
}

/// The last bytes of a stream, and a channel that closes at its end.
fn tail_of(mut errors: impl Read + Send + 'static) -> (Arc<Mutex<Vec<u8>>>, Receiver<()>) {
    let (tail, (open, ended)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel());
    let shared = Arc::clone(&tail);
    std::thread::spawn(move || {
        let (_open, mut buffer): (Sender<()>, _) = (open, [0; 8192]);
        while let Ok(len @ 1..) = errors.read(&mut buffer) {
            let mut tail = shared.lock().expect("no holder panics");
            tail.extend_from_slice(&buffer[..len]);
            // Whole lines go, so that no secret is cut in two and then missed.
            let excess = tail.len().saturating_sub(LAST_WORDS);
            let line_end = tail[excess..]
                .iter()
                .position(|&byte| byte == b'\n')
                .map_or(tail.len(), |at| excess + at);
            tail.drain(..if excess > 0 { line_end } else { 0 });
        }
    });
    (tail, ended)
}
