//! Tells which axis of a model's input is which.

use std::fmt;

use serde::Deserialize;

use super::input::InputError;

/// The order of the input's axes: N is the batch, C the channels, H the height and W the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Nchw,
    Nhwc,
    Nhw,
    Chw,
    Hwc,
}

/// What an axis counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Batch,
    Channels,
    Height,
    Width,
}

impl Layout {
    /// What each axis counts, in order.
    pub fn roles(self) -> &'static [Role] {
        use Role::{Batch, Channels, Height, Width};
        match self {
            Self::Nchw => &[Batch, Channels, Height, Width],
            Self::Nhwc => &[Batch, Height, Width, Channels],
            Self::Nhw => &[Batch, Height, Width],
            Self::Chw => &[Channels, Height, Width],
            Self::Hwc => &[Height, Width, Channels],
        }
    }

    /// Whether each axis suits the role that this layout gives it.
    pub fn fits(self, axes: &[Axis], suits: fn(&Axis, Role) -> bool) -> bool {
        let roles = self.roles();
        roles.len() == axes.len()
            && axes
                .iter()
                .zip(roles)
                .all(|(axis, &role)| suits(axis, role))
    }

    /// The one layout that the axes' lengths allow, or failing that, their names.
    pub fn of(axes: &[Axis], channels: usize) -> Result<Self, InputError> {
        // A first axis of three is the batch of grey pictures, or the channels of one in colour.
        let planes = if channels == 1 { Self::Nhw } else { Self::Chw };
        let mut layouts = vec![Self::Nchw, Self::Nhwc, planes, Self::Hwc];
        layouts.retain(|layout| layout.fits(axes, Axis::length_suits));
        if layouts.is_empty() && Self::Nhw.fits(axes, Axis::length_suits) {
            return Err(InputError::Channels(1));
        }
        let mut named = layouts.clone();
        named.retain(|layout| layout.fits(axes, Axis::name_suits));
        match (&layouts[..], &named[..]) {
            ([], _) => Err(InputError::NoPicture(shape(axes))),
            ([only], _) | (_, [only]) => Ok(*only),
            _ => {
                let quoted = |layout| format!("\"{layout:?}\"").to_lowercase();
                let choices: Vec<_> = layouts.iter().map(quoted).collect();
                Err(InputError::Ambiguous(shape(axes), choices.join(" or ")))
            }
        }
    }
}

/// One axis of a model's input.
pub struct Axis {
    /// `None` if the model leaves it open.
    pub length: Option<usize>,
    /// What the exporter called an open axis, which may be nothing.
    pub name: String,
}

impl Axis {
    /// An open axis suits any role.
    pub fn length_suits(&self, role: Role) -> bool {
        self.length.is_none_or(|length| match role {
            Role::Batch => length > 0,
            Role::Channels => length == 1 || length == 3,
            Role::Height | Role::Width => length > 3,
        })
    }

    /// A name that says nothing suits any role.
    fn name_suits(&self, role: Role) -> bool {
        let name = self.name.to_lowercase();
        let says = |word: &str| name.contains(word) || name == word[..1];
        if says("channel") {
            role == Role::Channels
        } else if says("height") || says("width") {
            // Exporters often have these two the wrong way round.
            role == Role::Height || role == Role::Width
        } else {
            !says("batch") || role == Role::Batch
        }
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.length {
            Some(length) => write!(formatter, "{length}"),
            None if self.name.is_empty() => formatter.write_str("?"),
            None => write!(formatter, "{:.30}", self.name),
        }
    }
}

/// The axes, as a message shows them.
pub fn shape(axes: &[Axis]) -> String {
    let axes: Vec<_> = axes.iter().map(Axis::to_string).collect();
    format!("[{}]", axes.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(axes: &str, channels: usize) -> Result<Layout, InputError> {
        let axis = |word: &str| Axis {
            length: word.parse().ok(),
            name: word.into(),
        };
        Layout::of(&Vec::from_iter(axes.split(' ').map(axis)), channels)
    }

    #[test]
    fn a_layout_follows_from_lengths_and_then_names_and_is_never_guessed() {
        for (axes, channels, wanted) in [
            ("batch_size num_channels height width", 3, Layout::Nchw),
            ("N H W C", 3, Layout::Nhwc),
            ("128 3 224 224", 3, Layout::Nchw),
            ("unk__1 48 48 1", 1, Layout::Nhwc),
            ("? ? 64 64", 3, Layout::Nchw),
            ("? 3 channels ?", 3, Layout::Nchw),
            ("? 48 48", 1, Layout::Nhw),
            ("batch ? ?", 1, Layout::Nhw),
            ("48 48 1", 1, Layout::Hwc),
            ("3 48 48", 3, Layout::Chw),
            ("? ? 3", 3, Layout::Hwc),
        ] {
            assert_eq!(layout(axes, channels), Ok(wanted), "{axes}");
        }
        assert!(matches!(
            layout("? ? ? ?", 3),
            Err(InputError::Ambiguous(..))
        ));
        assert_eq!(layout("8 48 48", 3), Err(InputError::Channels(1)));
        for axes in ["1 4 48 48", "1 2304", "0 3 48 48", "1 8 3 48 48"] {
            assert!(
                matches!(layout(axes, 3), Err(InputError::NoPicture(_))),
                "{axes}"
            );
        }
    }
}
