//! What the library has to say while it works. It prints nothing itself: the program that uses it listens.

use std::fmt::Display;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

/// Something that happened during long work. Its text may quote the user's files, so escape it before showing it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A line for the user, such as a warning or a finished fit.
    Note(&'a str),
    /// How far a long task has got.
    Progress {
        /// What is being done, such as `fitting`.
        task: &'a str,
        /// The part that is done, above 0 and at most 1.
        share: f64,
        /// The time since the task began.
        elapsed: Duration,
    },
    /// A long task has ended.
    Finished,
}

static LISTENER: RwLock<fn(&Event)> = RwLock::new(|_| {});

/// Has `listener` called with every event of this process, from any thread. Until then, events are dropped.
pub fn set_listener(listener: fn(&Event)) {
    *LISTENER.write().unwrap_or_else(PoisonError::into_inner) = listener;
}

/// Passes an event to the listener.
pub fn emit(event: &Event) {
    let listener = *LISTENER.read().unwrap_or_else(PoisonError::into_inner);
    listener(event);
}

/// Passes a line for the user to the listener.
pub fn note(message: impl Display) {
    emit(&Event::Note(&message.to_string()));
}
