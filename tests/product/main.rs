//! Tests that need nothing but the crate. Most drive the real binary.

mod architecture;
mod bad_input;
mod certify;
mod checkpoints;
mod decoding;
mod fixtures;
mod importers;
mod intervals;
mod leaks;
mod locking;
mod objectives;
mod properties;
#[path = "../support/mod.rs"]
mod support;
mod tables;
mod verdicts;
mod verifying;
