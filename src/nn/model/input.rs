//! A batch, as a network is given it.

use crate::engine::{Face, copy_faces};

/// The images of one batch, in any of the forms that a network reads.
pub enum Input<'a> {
    /// Grey faces where they lie, each with whether to mirror it.
    Faces(Vec<Face<'a>>),
    /// Grey faces end to end.
    Pixels(Vec<u8>),
    /// Colour pictures end to end, channels last, for a network that reads those.
    Scaled(Vec<f32>),
    /// Rows of features, for a network with no trunk.
    Features(Vec<f32>),
}

impl Input<'_> {
    /// The grey faces end to end, as the network will see them.
    pub fn pixels(&self) -> Vec<u8> {
        match self {
            Self::Faces(faces) => {
                let mut pixels = vec![0; faces.iter().map(|(face, _)| face.len()).sum()];
                copy_faces(faces, &mut pixels);
                pixels
            }
            Self::Pixels(pixels) => pixels.clone(),
            Self::Scaled(_) | Self::Features(_) => Vec::new(),
        }
    }
}
