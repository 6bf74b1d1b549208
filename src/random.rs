//! Seeded randomness. Each use has its own stream, so none depends on what was drawn before it.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::digest::Digest;

pub type Stream = ChaCha8Rng;

pub fn stream(purpose: &str, numbers: &[u32]) -> Stream {
    ChaCha8Rng::from_seed(Digest::of_value(&(purpose, numbers)).0)
}
