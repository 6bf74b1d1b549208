//! How a network is trained: the recipe, the order of the images, the objectives, and one step.

pub mod objective;
pub mod recipe;
pub mod sampler;
mod trainer;

pub use self::recipe::Recipe;
pub use self::trainer::Trainer;
