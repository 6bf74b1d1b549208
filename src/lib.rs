//! Repeatable, signed cross-corpus audits of facial expression recognition models.
//!
//! One half produces evidence and the other judges it. They share only plain data, and never import each
//! other; `docs/architecture.md` has the map. The command line is the stable interface, and this library is not.

#![deny(unsafe_code)]

// Wiring.
pub mod audit;
pub mod cli;

// Judging.

// Producing.
pub mod engine;

// Shared.
pub mod cache;
pub mod data;
pub mod judge;
pub mod nn;
pub mod produce;
pub mod record;
pub mod util;
