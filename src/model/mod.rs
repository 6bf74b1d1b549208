//! Networks as data, and their compilation to programs for the engine.

mod backbone;
mod branches;
mod encoder;
mod graph;
mod inception;
mod inference;
mod input;
mod network;
mod resnet;
mod state;
mod stem;
mod training;
pub mod transformer;

pub use backbone::Backbone;
pub use graph::{Architecture, Scaling};
pub use input::Input;
pub use network::{Midway, Network, Optimiser, Rule};
pub use resnet::in_colour as resnet_in_colour;
pub use state::State;
