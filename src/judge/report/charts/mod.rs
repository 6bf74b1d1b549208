//! The page's charts, as inline SVG. Horizontal positions are percentages, so text keeps its size at any width.

mod gaps;
mod sizes;

pub use self::gaps::gaps;
pub use self::sizes::sizes;
