//! Networks as data, and their compilation to programs for the engine.

mod backbone;
mod graph;
mod inference;
mod network;
mod resnet;
mod state;
mod stem;
mod training;

pub use backbone::Backbone;
pub use graph::Architecture;
pub use network::{Input, Network, Optimiser};
pub use state::State;
