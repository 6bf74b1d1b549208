//! Measures training and inference on the network that audits use.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rand::{Rng, RngExt};

use crate::emotion::CLASSES;
use crate::engine::Device;
use crate::engine::profile::{Profiled, Timing};
use crate::error::Result;
use crate::model::{Architecture, Input, Network, Optimiser, Rule, State};
use crate::random;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Work {
    /// Gather, flip, forward, backward and update
    Train,
    /// Gather and forward, in evaluation mode
    Infer,
}

pub struct Bench<'a> {
    pub architecture: &'a Architecture,
    pub device: &'a Device,
    pub work: Work,
    pub batch: usize,
    /// The median of this many rounds counts, after one that warms up.
    pub rounds: usize,
    /// A round repeats the step for at least this long.
    pub round: Duration,
}

impl Bench<'_> {
    pub fn images_per_second(&self) -> Result<f64> {
        self.measure(self.device.open()?, || {})
    }

    /// The time of each kernel of one step: the least over the rounds.
    pub fn profile(&self) -> Result<Vec<Timing>> {
        let (timings, received) = mpsc::channel();
        let mut steps: Vec<Vec<Timing>> = Vec::new();
        self.measure(Box::new(Profiled { inner: self.device.open()?, timings }), || {
            steps.push(received.try_iter().collect())
        })?;
        let mut best = steps.pop().unwrap_or_default();
        for step in steps.iter().skip(1) {
            best.iter_mut().zip(step).for_each(|(best, timing)| best.time = best.time.min(timing.time));
        }
        Ok(best)
    }

    fn measure(&self, backend: Box<dyn crate::engine::Backend>, mut after_step: impl FnMut()) -> Result<f64> {
        let (architecture, batch, mut random) = (self.architecture, self.batch, random::stream("bench", &[]));
        let state = State::random(architecture, 0).with_new_head(architecture, 0);
        let mut network = Network::new(architecture, backend, &state, batch)?;
        if self.work == Work::Train {
            network.start_learning(Optimiser { rule: Rule::Sgd, momentum: 0.9, weight_decay: 0.0 }, None)?;
        }
        let (face, pool) = (architecture.side().pow(2), 2 * batch);
        let mut faces = vec![0; pool * face];
        random.fill_bytes(&mut faces);
        let rows: Vec<f32> = (0..batch * architecture.features()).map(|_| random.random()).collect();

        let mut rates = Vec::new();
        for round in 0..=self.rounds {
            let (start, mut steps) = (Instant::now(), 0);
            while steps == 0 || (round > 0 && start.elapsed() < self.round) {
                let input = match face {
                    0 => Input::Features(rows.clone()),
                    _ => Input::Faces(
                        (0..batch)
                            .map(|_| (&faces[random.random_range(0..pool) * face..][..face], random.random()))
                            .collect(),
                    ),
                };
                if self.work == Work::Train {
                    let mut targets = vec![0.0; batch * CLASSES];
                    targets
                        .chunks_mut(CLASSES)
                        .for_each(|row| row[random.random_range(0..CLASSES)] = 1.0 / batch as f32);
                    network.set_rate(1e-3, steps)?;
                    network.draw_dropout(&mut random)?;
                    network.step(&input, &targets)?;
                } else {
                    network.logits(&input)?;
                }
                after_step();
                steps += 1;
            }
            if self.work == Work::Train {
                network.take_loss()?;
            }
            rates.push((steps * batch) as f64 / start.elapsed().as_secs_f64());
        }
        let timed = &mut rates[1..];
        timed.sort_by(f64::total_cmp);
        Ok(timed[timed.len() / 2])
    }
}
