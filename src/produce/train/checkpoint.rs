//! A fit's weights in the cache, and when an unfinished fit is stored.

use std::time::{Duration, Instant};

use bytemuck::cast_slice;

use crate::nn::model::{Architecture, State};
use crate::util::error::{Error, Result};

/// The least time between two checkpoints of a fit.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
/// Sets another interval, in seconds.
const INTERVAL_VARIABLE: &str = "FER_AUDIT_CHECKPOINT_SECONDS";

/// Says when a checkpoint is due. Not every epoch gets one, since storing it can take longer than a short epoch.
pub struct Clock {
    interval: Duration,
    last: Instant,
}

impl Clock {
    /// Starts the first interval.
    pub fn start() -> Result<Self> {
        Ok(Self {
            interval: interval()?,
            last: Instant::now(),
        })
    }

    /// Whether the interval has passed.
    pub fn is_due(&self) -> bool {
        self.last.elapsed() >= self.interval
    }

    /// Starts another interval.
    pub fn restart(&mut self) {
        self.last = Instant::now();
    }
}

fn interval() -> Result<Duration> {
    let Some(text) = std::env::var_os(INTERVAL_VARIABLE) else {
        return Ok(DEFAULT_INTERVAL);
    };
    match text.to_str().and_then(|text| text.parse().ok()) {
        Some(seconds) => Ok(Duration::from_secs(seconds)),
        None => Err(Error::Input(format!(
            "{INTERVAL_VARIABLE} must be a whole number of seconds"
        ))),
    }
}

/// Takes a network's weights from the front of a record's numbers.
pub fn take_state(architecture: &Architecture, values: &mut &[f32]) -> State {
    let mut state = State::zeros(architecture);
    for part in [&mut state.parameters, &mut state.statistics] {
        let stored = values
            .split_off(..part.len())
            .expect("a record's key covers its shapes");
        part.copy_from_slice(stored);
    }
    state
}

/// What [`take_state`] reads.
pub fn state_bytes(state: &State) -> [&[u8]; 2] {
    [cast_slice(&state.parameters), cast_slice(&state.statistics)]
}
