//! The commands that measure and check the engine.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::arguments::On;
use super::terminal;
use super::values::{BackboneValue, WorkValue};
use crate::engine::{Device, DeviceChoice};
use crate::nn::bench::{self, Work};
use crate::nn::doctor;
use crate::nn::model::Backbone;
use crate::nn::training::Recipe;
use crate::nn::weights::Hub;
use crate::produce::candidate::Candidate;
use crate::util::error::{Error, Result};
use crate::util::text;

#[derive(clap::Args)]
pub struct Bench {
    work: WorkValue,
    #[arg(long, default_value = "resnet50")]
    backbone: BackboneValue,
    #[arg(long, value_name = "N", default_value_t = 16)]
    batch: usize,
    /// The faces' side [default: the backbone's usual one]
    #[arg(long, value_name = "PX")]
    size: Option<usize>,
    /// Also time each layer's kernels
    #[arg(long)]
    layers: bool,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    on: On,
}

pub fn bench(arguments: &Bench) -> Result<()> {
    let &Bench {
        work,
        backbone,
        batch,
        size,
        ..
    } = arguments;
    let work = Work::from(work);
    let backbone = Backbone::from(backbone);
    // A recipe's batch is never one image, and a benchmark's may be.
    let recipe = Recipe {
        backbone,
        size,
        batch_size: Some(if batch == 1 { 2 } else { batch }),
        ..Recipe::default()
    };
    recipe.check().map_err(|cause| {
        Error::Input(
            cause
                .replace("`size`", "--size")
                .replace("`batch_size`", "--batch"),
        )
    })?;
    let (architecture, device) = (
        &backbone.architecture(recipe.side()),
        &arguments.on.device.devices()?[0],
    );
    let bench = bench::Bench {
        architecture,
        device,
        work,
        batch,
        rounds: 5,
        round: Duration::from_millis(400),
    };
    let rate = bench.images_per_second()?;

    let (mut by_layer, mut by_kernel) = (BTreeMap::<_, f64>::new(), BTreeMap::<_, f64>::new());
    for timing in if arguments.layers {
        bench.profile()?
    } else {
        Vec::new()
    } {
        *by_kernel.entry(timing.kernel).or_default() += 1e3 * timing.time.as_secs_f64();
        *by_layer.entry((timing.layer, timing.kernel)).or_default() +=
            1e3 * timing.time.as_secs_f64();
    }
    if arguments.json {
        let mut result = json!({"images_per_s": rate, "backbone": backbone, "batch": batch, "size": recipe.side(), "device": device.kind(), "precision": device.precision()});
        if arguments.layers {
            result["layers"] = by_layer
                .iter()
                .map(
                    |((layer, kernel), time)| json!({"layer": layer, "kernel": kernel, "ms": time}),
                )
                .collect();
        }
        terminal::print(result);
        return Ok(());
    }
    by_layer.iter().for_each(|((layer, kernel), time)| {
        terminal::print(format_args!("{layer:<28} {kernel:<18} {time:9.3} ms"))
    });
    by_kernel.iter().for_each(|(kernel, time)| {
        terminal::print(format_args!(
            "{:<28} {kernel:<18} {time:9.3} ms",
            "all layers"
        ))
    });
    terminal::print(format_args!(
        "{rate:.1} images a second on {device}, in {}",
        device.precision()
    ));
    Ok(())
}

/// Goes on after a failure, so that one run tells everything.
pub fn doctor(choice: &DeviceChoice, candidate: Option<&Path>) -> Result<u8> {
    let candidate = candidate
        .map(|path| Candidate::load_recipe(path, &Hub::Online))
        .transpose()?;
    let learner = candidate.as_ref().and_then(Candidate::learner);
    for line in doctor::surroundings() {
        terminal::print(line);
    }
    let mut failures = 0;
    for device in choice.devices()? {
        if device != Device::Cpu {
            terminal::print(format_args!("{}:", device.name()));
        }
        terminal::print(format_args!(
            "{device}, in {}, against {}:",
            device.precision(),
            doctor::reference_name(device)
        ));
        let mut show = |check: doctor::Check| {
            failures += usize::from(!check.passed());
            terminal::print(format_args!("  {check}"));
        };
        match learner {
            Some(learner) => {
                doctor::examine_recipe(device, &learner.architecture, &learner.settings, &mut show)
            }
            None => doctor::examine(device, &mut show),
        }
    }
    if failures > 0 {
        terminal::print(format_args!("{} failed", text::count(failures, "check")));
        return Ok(1);
    }
    terminal::print("all checks passed");
    Ok(0)
}
