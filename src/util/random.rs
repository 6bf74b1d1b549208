//! Seeded randomness. Each use has its own stream, so none depends on what was drawn before it.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

/// A generator that gives the same numbers on every machine.
pub type Stream = ChaCha8Rng;

/// The stream for one use, which `purpose` and `numbers` name together.
pub fn stream(purpose: &str, numbers: &[u32]) -> Stream {
    ChaCha8Rng::from_seed(Digest::of_value(&(purpose, numbers)).0)
}

/// Random bytes from the system, which nobody can guess.
pub fn secret() -> Result<Digest> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::Incomplete(format!("the system gave no randomness: {cause}")))?;
    Ok(Digest(bytes))
}

/// `len` factors that drop a `share` of values and scale up the rest.
pub fn dropout(random: &mut Stream, len: usize, share: f32) -> Vec<f32> {
    (0..len)
        .map(|_| f32::from(random.random::<f32>() >= share) / (1.0 - share))
        .collect()
}
