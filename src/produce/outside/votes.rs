//! Tells a change of a model from its noise, by asking about the same images several times.

use statrs::distribution::{Binomial, DiscreteCDF};

/// How often each of the two tests of [`Votes`] may take noise for a change.
const FALSE_ALARMS: f64 = 0.005;

/// What the probes say of a change, by two sign tests. An unchanged model's replies to one image are exchangeable.
#[derive(Default)]
pub struct Votes {
    /// Of three replies of which two agree, the old one is the odd one a third of the time.
    one_old: Tally,
    /// The image's reply in the run itself is a second old one. Two old replies agree against two new ones at most
    /// an eighth as often as a pair disagrees within itself.
    two_old: Tally,
}

#[derive(Default)]
struct Tally {
    changed: usize,
    noisy: usize,
}

impl Votes {
    /// Adds one image's first reply, perhaps a second old one, and two new ones.
    pub fn add<T: PartialEq>(&mut self, first: T, in_run: Option<T>, [one, other]: [T; 2]) {
        let stays_changed = one == other && one != first;
        self.one_old.changed += usize::from(stays_changed);
        self.one_old.noisy += usize::from(one != other && (first == one || first == other));
        if let Some(in_run) = in_run {
            self.two_old.changed += usize::from(stays_changed && in_run == first);
            self.two_old.noisy += usize::from(in_run != first) + usize::from(one != other);
        }
    }

    /// How many images have changed for good, if that is more than noise explains.
    pub fn changed_images(&self) -> Option<usize> {
        let has_changed = self.one_old.exceeds(1.0 / 3.0) || self.two_old.exceeds(1.0 / 9.0);
        has_changed.then_some(self.one_old.changed)
    }
}

impl Tally {
    /// Whether too many changed, if noise alone would give them this share.
    fn exceeds(&self, share: f64) -> bool {
        let trials = (self.changed + self.noisy) as u64;
        let by_chance = Binomial::new(share, trials).expect("the share is a probability");
        self.changed > 0 && by_chance.sf(self.changed as u64 - 1) <= FALSE_ALARMS
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::Votes;
    use crate::util::random;

    /// The share of audits with 64 probes that are stopped, if a share of the images changes its label, and a share
    /// of them is a toss-up between two labels.
    fn stopped(changed: f64, toss_ups: f64) -> f64 {
        const AUDITS: usize = 4000;
        let mut random = random::stream("probes", &[]);
        let mut stopped = 0;
        for _ in 0..AUDITS {
            let mut votes = Votes::default();
            for _ in 0..64 {
                let shift = 2 * u8::from(random.random_bool(changed));
                let is_toss_up = random.random_bool(toss_ups);
                let mut reply = || u8::from(is_toss_up && random.random_bool(0.5));
                votes.add(reply(), Some(reply()), [reply() + shift, reply() + shift]);
            }
            stopped += usize::from(votes.changed_images().is_some());
        }
        stopped as f64 / AUDITS as f64
    }

    #[test]
    fn a_change_of_labels_is_seen_and_noise_is_not_taken_for_one() {
        assert!(stopped(0.1, 0.0) > 0.94);
        assert!(stopped(0.2, 0.0) > 0.99);
        assert!(stopped(0.2, 0.1) > 0.94);
        for toss_ups in [0.0, 0.02, 0.1, 0.4] {
            assert!(stopped(0.0, toss_ups) <= 0.01);
        }
    }
}
