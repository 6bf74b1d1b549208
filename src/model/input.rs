//! A batch, as a network is given it.

pub enum Input<'a> {
    /// Square grey faces, each with whether to mirror it.
    Faces(Vec<(&'a [u8], bool)>),
    /// Faces end to end.
    Pixels(Vec<u8>),
    /// Colour pictures end to end, channels last, for a network that reads those.
    Scaled(Vec<f32>),
    /// Rows of features, for a network with no trunk.
    Features(Vec<f32>),
}

impl Input<'_> {
    pub(super) fn pixel_count(&self) -> usize {
        match self {
            Self::Faces(faces) => faces.iter().map(|(face, _)| face.len()).sum(),
            Self::Pixels(pixels) => pixels.len(),
            Self::Scaled(_) | Self::Features(_) => 0,
        }
    }

    pub(super) fn copy_pixels(&self, mut bytes: &mut [u8]) {
        match self {
            Self::Faces(faces) => {
                for &(face, mirror) in faces {
                    let place = bytes.split_off_mut(..face.len()).expect("there is room for every face");
                    place.copy_from_slice(face);
                    if mirror {
                        place.chunks_exact_mut(face.len().isqrt()).for_each(<[u8]>::reverse);
                    }
                }
            }
            Self::Pixels(pixels) => bytes.copy_from_slice(pixels),
            Self::Scaled(_) | Self::Features(_) => {}
        }
    }

    /// The faces end to end, as the network will see them.
    pub fn pixels(&self) -> Vec<u8> {
        let mut pixels = vec![0; self.pixel_count()];
        self.copy_pixels(&mut pixels);
        pixels
    }
}
