//! The linear classifier and its loss.

use crate::engine::Span;

/// A classifier. All floats; `weights` is `[class][feature]` followed by each class's bias.
#[derive(Clone, Debug)]
pub struct Linear {
    pub classes: usize,
    pub features: Span,
    pub weights: Span,
    pub logits: Span,
}

/// Adds `-sum(targets * log softmax(logits))` to `loss`, and writes its gradient. All floats.
/// A row of targets sums to that image's weight in the loss.
#[derive(Clone, Debug)]
pub struct CrossEntropy {
    pub classes: usize,
    pub logits: Span,
    pub targets: Span,
    pub loss: Span,
    pub gradient: Span,
}

/// The gradients of a [`Linear`]'s weights and, if wanted, its features, from that of its logits. All floats.
#[derive(Clone, Debug)]
pub struct LinearGradient {
    pub classes: usize,
    pub features: Span,
    pub weights: Span,
    pub gradient: Span,
    pub weight_gradient: Span,
    pub feature_gradient: Option<Span>,
}
