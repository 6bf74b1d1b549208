//! The looks of the demo's corpora, which differ enough that a model trained on one does worse on another.

/// How one corpus differs from another. Shades run from 0 for black to 1.
pub struct Style {
    /// The corpus's name.
    pub name: &'static str,
    /// `lab` or `wild`, as a suite spells it.
    pub setting: &'static str,
    pub(super) background: f32,
    pub(super) skin: f32,
    /// The shade of the eyes, the brows and the mouth.
    pub(super) ink: f32,
    /// The width of a stroke, where the head is about 2 high.
    pub(super) line: f32,
    /// The face's share of the picture.
    pub(super) zoom: f32,
    /// How far the head turns and moves between shots.
    pub(super) jitter: f32,
    /// How strongly expressions are made.
    pub(super) intensity: f32,
    /// The most that noise changes a pixel's shade.
    pub(super) grain: f32,
    /// The number of blots in the background.
    pub(super) clutter: usize,
}

impl Style {
    const STUDIO: Self = Self {
        name: "studio",
        setting: "lab",
        background: 0.95,
        skin: 0.72,
        ink: 0.08,
        line: 0.08,
        zoom: 0.95,
        jitter: 0.25,
        intensity: 1.0,
        grain: 0.01,
        clutter: 0,
    };
    const SNAPSHOTS: Self = Self {
        name: "snapshots",
        setting: "wild",
        background: 0.45,
        skin: 0.62,
        ink: 0.22,
        zoom: 1.25,
        jitter: 1.0,
        intensity: 0.75,
        grain: 0.08,
        clutter: 5,
        ..Self::STUDIO
    };
    /// The styles of the demo's corpora: two of the lab, and two of the wild.
    pub const ALL: [Self; 4] = [
        Self::STUDIO,
        Self {
            name: "chalk",
            background: 0.12,
            skin: 0.22,
            ink: 0.92,
            line: 0.06,
            zoom: 0.85,
            ..Self::STUDIO
        },
        Self::SNAPSHOTS,
        Self {
            name: "night",
            background: 0.15,
            skin: 0.36,
            ink: 0.06,
            line: 0.12,
            zoom: 0.9,
            grain: 0.05,
            intensity: 0.85,
            ..Self::SNAPSHOTS
        },
    ];
}
