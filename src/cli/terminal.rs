//! The one way to the terminal. A stream that cannot be written is no reason to stop the work, but a result that
//! was lost is a failure at its end.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::util::error::{Error, Result};
use crate::util::events::Event;
use crate::util::{message, text};

/// The steps in which a bar fills.
const BAR_TICKS: f64 = 1000.0;
/// A log has a line of progress this often, where a terminal has a bar.
const BETWEEN_LINES: Duration = Duration::from_secs(15);

/// Why some of the result could not be written.
static LOST: OnceLock<io::Error> = OnceLock::new();

/// What is on the screen of the progress of a long task.
struct Shown {
    bar: Option<ProgressBar>,
    last_line: Option<Instant>,
}

fn shown() -> MutexGuard<'static, Shown> {
    static SHOWN: Mutex<Shown> = Mutex::new(Shown {
        bar: None,
        last_line: None,
    });
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows what the library has to say while it works.
pub fn show(event: &Event) {
    match *event {
        Event::Note(message) => note(message),
        Event::Progress {
            task,
            share,
            elapsed,
        } => progress(task, share, elapsed),
        Event::Finished => {
            if let Some(bar) = shown().bar.take() {
                bar.finish_and_clear();
            }
        }
    }
}

fn progress(task: &str, share: f64, elapsed: Duration) {
    let left = text::duration(elapsed.as_secs_f64() * (1.0 - share) / share);
    let percent = (100.0 * share).floor();
    let line = text::escape_controls(&format!("{task}: {percent:.0}%, about {left} left"));
    let mut shown = shown();
    if io::stderr().is_terminal() {
        let bar = shown.bar.get_or_insert_with(new_bar);
        bar.set_position((share * BAR_TICKS) as u64);
        bar.set_message(line);
        return;
    }
    let since_last_line = shown.last_line.map_or(elapsed, |last| last.elapsed());
    if since_last_line.min(elapsed) >= BETWEEN_LINES {
        shown.last_line = Some(Instant::now());
        write_to_stderr(&line);
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {msg}").expect("a valid template");
    ProgressBar::new(BAR_TICKS as u64).with_style(style)
}

/// A line of progress, a warning or an error. It stays, above any bar.
pub fn note(message: impl Display) {
    let line = message::shortened(&text::escape_controls(&message.to_string()));
    match &shown().bar {
        Some(bar) => bar.suspend(|| write_to_stderr(&line)),
        None => write_to_stderr(&line),
    }
}

fn write_to_stderr(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// A line of a command's result.
pub fn print(message: impl Display) {
    let line = text::escape_controls(&message.to_string());
    record(writeln!(io::stdout(), "{line}"));
}

/// Keeps any failure to write to standard output for [`finish`]. A reader that has had enough, as `head`, is none.
pub fn record(written: io::Result<()>) {
    if let Err(cause) = written
        && cause.kind() != io::ErrorKind::BrokenPipe
    {
        let _ = LOST.set(cause);
    }
}

/// An error if any of the result could not be written.
pub fn finish() -> Result<()> {
    record(io::stdout().flush());
    match LOST.get() {
        Some(cause) => Err(Error::writing(Path::new("standard output"), cause)),
        None => Ok(()),
    }
}

/// A command's result as JSON, in which no character can drive a terminal.
pub fn print_json(value: &impl serde::Serialize) {
    let json = serde_json::to_string(value).expect("results are plain data");
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if text::is_harmful(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    print(escaped);
}
