//! Checks a device against the CPU before it is trusted: each kernel alone, then a whole training step.

mod shadow;

use std::fmt;
use std::sync::mpsc;

use rand::Rng;

use self::shadow::{Shadowed, relative_error};
use crate::emotion::CLASSES;
use crate::engine::cpu::{Cpu, Isa};
use crate::engine::{Backend, Device, DeviceChoice};
use crate::error::{Error, Result};
use crate::model::{Architecture, Backbone, Input, Network, Optimiser, Rule, State};
use crate::{random, text};

pub struct Check {
    pub name: String,
    /// The error relative to the size of the right result, or why there is none.
    pub error: std::result::Result<f32, String>,
    pub tolerance: f32,
}

impl Check {
    pub fn passed(&self) -> bool {
        self.error.as_ref().is_ok_and(|&error| error <= self.tolerance)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}: ", if self.passed() { "ok    " } else { "FAILED" }, self.name)?;
        match &self.error {
            Ok(error) => write!(formatter, "error {error:.1e}, limit {:.0e}", self.tolerance),
            Err(cause) => formatter.write_str(cause),
        }
    }
}

/// The chosen devices, once each GPU has passed the quick form of the checks.
pub fn trusted(choice: &DeviceChoice) -> Result<Vec<Device>> {
    let devices = choice.devices()?;
    for device in devices.iter().filter(|&device| *device != Device::Cpu) {
        let failed: Vec<_> = examine(device, false).into_iter().filter(|check| !check.passed()).collect();
        if !failed.is_empty() {
            return Err(Error::Input(format!(
                "{device} does not compute as the CPU does ({}); run `fer-audit doctor`, or use `--device cpu`",
                text::some(&failed, 2)
            )));
        }
    }
    Ok(devices)
}

/// What this build and machine have, and what they lack.
pub fn surroundings() -> Vec<String> {
    let cuda = DeviceChoice::Cuda(Vec::new())
        .devices()
        .map_or_else(|cause| cause.to_string(), |devices| text::some(&devices, 8));
    let ffmpeg = std::process::Command::new("ffmpeg").arg("-version").output();
    vec![
        format!(
            "cpu: {}, vectors of {}",
            text::count(rayon::current_num_threads(), "thread"),
            text::count(Isa::default().widths().lanes, "float")
        ),
        format!("cuda: {cuda}"),
        format!("ffmpeg: {}", if ffmpeg.is_ok() { "found" } else { "not found; only GEMEP needs it" }),
    ]
}

pub fn reference_name(device: &Device) -> &'static str {
    if *device == Device::Cpu { "itself without vector instructions" } else { "the CPU" }
}

pub fn examine(device: &Device, thorough: bool) -> Vec<Check> {
    let is_cpu = *device == Device::Cpu;
    let reference = || {
        Box::new(Cpu::with_isa(if is_cpu { Isa::Native(pulp::Arch::Scalar) } else { Isa::default() }))
            as Box<dyn Backend>
    };
    let networks = [(Backbone::Small, 48), (Backbone::Resnet50, 33), (Backbone::InceptionResnetV1, 75)];
    let networks = networks.into_iter().take(if thorough { networks.len() } else { 1 });
    networks
        .flat_map(|(backbone, side)| {
            compare(backbone, side, &|| device.open(), &reference, if is_cpu { 1e-4 } else { 1e-2 })
        })
        .collect()
}

/// `tolerance` is for one kernel, on the same inputs as the reference.
fn compare(
    backbone: Backbone,
    side: usize,
    open: &dyn Fn() -> Result<Box<dyn Backend>>,
    reference: &dyn Fn() -> Box<dyn Backend>,
    tolerance: f32,
) -> Vec<Check> {
    let (architecture, name) = (backbone.architecture(side), format!("{backbone:?}").to_lowercase());
    let (errors, received) = mpsc::channel();
    let mut checks = Vec::new();
    if let Err(cause) =
        open().and_then(|tested| exercise(&architecture, Box::new(Shadowed::new(tested, reference(), errors))))
    {
        checks.push(Check { name: format!("{name}, kernel by kernel"), error: Err(cause.to_string()), tolerance });
    }
    for (kernel, error) in received.try_iter() {
        let check = Check { name: format!("{name}, {kernel}"), error, tolerance };
        match checks.iter_mut().find(|earlier| earlier.name == check.name) {
            Some(earlier) if earlier.passed() && (!check.passed() || check.error > earlier.error) => *earlier = check,
            Some(_) => {}
            None => checks.push(check),
        }
    }
    // Through a deep random network rounding grows without bound, so only the small one is held to a whole step.
    if backbone == Backbone::Small {
        let results =
            open().and_then(|tested| Ok((exercise(&architecture, tested)?, exercise(&architecture, reference())?)));
        for (index, (part, slack)) in
            [("loss", 2.0), ("gradients", 20.0), ("scores afterwards", 5.0)].into_iter().enumerate()
        {
            let error = results
                .as_ref()
                .map(|(found, wanted)| relative_error(&found[index], &wanted[index]))
                .map_err(Error::to_string);
            checks.push(Check { name: format!("{name}, whole step, {part}"), error, tolerance: slack * tolerance });
        }
    }
    checks
}

/// The loss, gradients and later scores of a few steps. A GPU records its second step and replays its third.
fn exercise(architecture: &Architecture, backend: Box<dyn Backend>) -> Result<[Vec<f32>; 3]> {
    const BATCH: usize = 7;
    let mut network =
        Network::new(architecture, backend, &State::random(architecture, 0).with_new_head(architecture, 0), BATCH)?;
    // AdamW gives rounding the weight of signal, so the network that is compared over whole steps takes SGD.
    let is_small = architecture.layers() < 10;
    let rule = if is_small { Rule::Sgd } else { Rule::Adamw };
    network.start_learning(Optimiser { rule, momentum: 0.9, weight_decay: 1e-4 }, None)?;
    network.set_rate(1e-4, 0)?;
    let (mut random, mut faces) = (random::stream("doctor", &[]), vec![0; BATCH * architecture.side().pow(2)]);
    let targets: Vec<_> =
        (0..BATCH * CLASSES).map(|index| f32::from(index % CLASSES == index / CLASSES % 3) / BATCH as f32).collect();
    let mut scores = Vec::new();
    for _ in 0..if is_small { 3 } else { 1 } {
        random.fill_bytes(&mut faces);
        let input = Input::Faces(faces.chunks(faces.len() / BATCH).map(|face| (face, false)).collect());
        network.draw_dropout(&mut random)?;
        network.step(&input, &targets)?;
        scores = network.logits(&input)?;
    }
    Ok([vec![network.take_loss()?], network.gradients()?, scores])
}

#[cfg(test)]
mod tests;
