//! Measures training and inference on the network that audits use.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rand::{Rng, RngExt};

use crate::engine::profile::{Profiled, Timing};
use crate::engine::{Backend, Device};
use crate::nn::model::{Architecture, Input, Network, Optimiser, Output, Rule, State};
use crate::record::emotion::CLASSES;
use crate::util::error::Result;
use crate::util::random::{self, Stream};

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
        self.measure(
            Box::new(Profiled {
                inner: self.device.open()?,
                timings,
            }),
            || steps.push(received.try_iter().collect()),
        )?;
        let mut best = steps.pop().unwrap_or_default();
        for step in steps.iter().skip(1) {
            best.iter_mut()
                .zip(step)
                .for_each(|(best, timing)| best.time = best.time.min(timing.time));
        }
        Ok(best)
    }

    fn measure(&self, backend: Box<dyn Backend>, mut after_step: impl FnMut()) -> Result<f64> {
        let architecture = self.architecture;
        let mut random = random::stream("bench", &[]);
        let state = State::random(architecture, 0).with_new_head(architecture, 0);
        let mut faces = vec![0; 2 * self.batch * architecture.side().pow(2)];
        random.fill_bytes(&mut faces);
        let rows: Vec<f32> = (0..self.batch * architecture.features())
            .map(|_| random.random())
            .collect();
        let _held =
            self.device
                .hold_faces(&[&faces], 1, self.batch * architecture.activations())?;
        let mut network = Network::new(architecture, backend, &state, self.batch)?;
        if self.work == Work::Train {
            network.start_learning(
                Optimiser {
                    rule: Rule::Sgd,
                    momentum: 0.9,
                    weight_decay: 0.0,
                },
                None,
            )?;
        }

        // A GPU makes its plans in the first step, and records the second.
        let warm_up = if *self.device == Device::Cpu { 1 } else { 2 };
        let mut rates = Vec::new();
        for round in 0..=self.rounds {
            let start = Instant::now();
            let goes_on = |&step: &usize| {
                if round == 0 {
                    step < warm_up
                } else {
                    step == 0 || start.elapsed() < self.round
                }
            };
            let mut steps = 0;
            let inputs = (0..).take_while(goes_on).map(|_| {
                if steps > 0 {
                    after_step();
                }
                steps += 1;
                self.input(&faces, &rows, &mut random)
            });
            match self.work {
                Work::Train => self.train(&mut network, inputs)?,
                Work::Infer => drop(network.outputs(Output::Logits, inputs.map(Ok))?),
            }
            rates.push((steps * self.batch) as f64 / start.elapsed().as_secs_f64());
            after_step();
        }
        let timed = &mut rates[1..];
        timed.sort_by(f64::total_cmp);
        Ok(timed[timed.len() / 2])
    }

    /// Faces picked and mirrored at random, or for a network with no trunk, `rows`.
    fn input<'f>(&self, faces: &'f [u8], rows: &[f32], random: &mut Stream) -> Input<'f> {
        let len = self.architecture.side().pow(2);
        if len == 0 {
            return Input::Features(rows.to_vec());
        }
        let pick = |_| {
            (
                &faces[random.random_range(0..faces.len() / len) * len..][..len],
                random.random(),
            )
        };
        Input::Faces((0..self.batch).map(pick).collect())
    }

    fn train<'f>(
        &self,
        network: &mut Network,
        inputs: impl Iterator<Item = Input<'f>>,
    ) -> Result<()> {
        let mut random = random::stream("bench labels", &[]);
        for (step, input) in inputs.enumerate() {
            let mut targets = vec![0.0; self.batch * CLASSES];
            for row in targets.chunks_mut(CLASSES) {
                row[random.random_range(0..CLASSES)] = 1.0 / self.batch as f32;
            }
            network.set_rate(1e-3, step)?;
            network.draw_dropout(&mut random)?;
            network.step(&input, &targets)?;
        }
        network.take_loss().map(drop)
    }
}
