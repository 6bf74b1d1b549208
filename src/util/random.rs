//! Seeded randomness. Each use has its own stream, so none depends on what was drawn before it.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

pub type Stream = ChaCha8Rng;

pub fn stream(purpose: &str, numbers: &[u32]) -> Stream {
    ChaCha8Rng::from_seed(Digest::of_value(&(purpose, numbers)).0)
}

/// From the system, so that nobody can guess it.
pub fn secret() -> Result<Digest> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::Incomplete(format!("the system gave no randomness: {cause}")))?;
    Ok(Digest(bytes))
}

/// Factors that drop a `share` of values and scale up the rest.
pub fn dropout(random: &mut Stream, len: usize, share: f32) -> Vec<f32> {
    (0..len)
        .map(|_| f32::from(random.random::<f32>() >= share) / (1.0 - share))
        .collect()
}
