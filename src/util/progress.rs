//! Progress and the time left: a bar on a terminal, and an occasional line in a log.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::util::text;

const TICKS: f64 = 1000.0;
const BETWEEN_LINES: Duration = Duration::from_secs(15);

pub struct Progress {
    task: String,
    bar: ProgressBar,
    start: Instant,
    state: Mutex<State>,
}

struct State {
    total: f64,
    done: f64,
    last_line: Instant,
}

impl Progress {
    /// `total` is in any unit that takes about the same time throughout.
    pub fn new(task: String, total: f64) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {msg}").expect("a valid template");
        let state = Mutex::new(State {
            total,
            done: 0.0,
            last_line: Instant::now(),
        });
        Self {
            task,
            bar: ProgressBar::new(TICKS as u64).with_style(style),
            start: Instant::now(),
            state,
        }
    }

    pub fn advance(&self, amount: f64) {
        self.update(|done| done + amount);
    }

    pub fn reach(&self, amount: f64) {
        self.update(|_| amount);
    }

    fn update(&self, change: impl FnOnce(f64) -> f64) {
        let mut state = self.state.lock().expect("no holder panics");
        state.done = change(state.done).min(state.total);
        let pause = if self.bar.is_hidden() {
            BETWEEN_LINES
        } else {
            Duration::from_millis(200)
        };
        if state.last_line.elapsed() < pause || state.done <= 0.0 {
            return;
        }
        let share = state.done / state.total;
        let left = text::duration(self.start.elapsed().as_secs_f64() * (1.0 - share) / share);
        let line = format!(
            "{}: {:.0}%, about {left} left",
            self.task,
            (100.0 * share).floor()
        );
        state.last_line = Instant::now();
        if self.bar.is_hidden() {
            text::note(line);
        } else {
            self.bar.set_position((share * TICKS) as u64);
            self.bar.set_message(line);
        }
    }

    /// A line that stays, above the bar.
    pub fn note(&self, message: impl Display) {
        self.bar.suspend(|| text::note(message));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
