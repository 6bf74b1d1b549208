//! Gives one picture the tones of another, which undoes any change of brightness, contrast or gamma.

/// Levels this near to black or white may have been clipped.
const CLIPPED_LEVELS: usize = 6;
const LEVELS: usize = 256;

/// Some pixels' grey levels, and how many have each.
pub struct Tones {
    /// The level of each pixel.
    pub levels: Vec<u8>,
    counts: [usize; LEVELS],
}

impl Tones {
    /// Rounds each sample to a level.
    pub fn of(samples: Vec<f32>) -> Self {
        let levels: Vec<_> = samples
            .into_iter()
            .map(|level| (level + 0.5) as u8)
            .collect();
        let mut counts = [0; LEVELS];
        for &level in &levels {
            counts[usize::from(level)] += 1;
        }
        Self { levels, counts }
    }

    /// How many pixels are nearly black or nearly white.
    pub fn clipped(&self) -> usize {
        let dark = self.counts.iter().take(CLIPPED_LEVELS);
        let light = self.counts.iter().rev().take(CLIPPED_LEVELS);
        dark.chain(light).sum()
    }

    /// The standard deviation of the levels.
    pub fn deviation(&self) -> f32 {
        let moment = |power| {
            let terms = (0..).zip(self.counts);
            let sum: f64 = terms
                .map(|(level, count)| f64::from(level).powi(power) * count as f64)
                .sum();
            sum / self.levels.len() as f64
        };
        (moment(2) - moment(1).powi(2)).max(0.0).sqrt() as f32
    }

    /// For each level, the mean level of the pixels of `target` that have the same ranks as its pixels.
    /// The two must have equally many pixels.
    pub fn matched_to(&self, target: &Self) -> [f32; LEVELS] {
        let mut remaining = target.counts;
        let mut level = 0;
        self.counts.map(|count| {
            let mut wanted = count;
            let mut sum = 0;
            while wanted > 0 {
                let taken = wanted.min(remaining[level]);
                sum += taken * level;
                wanted -= taken;
                remaining[level] -= taken;
                level += usize::from(remaining[level] == 0);
            }
            sum as f32 / count.max(1) as f32
        })
    }
}
