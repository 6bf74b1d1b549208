//! Every objective, through the real binary.

use std::fs;

use fer_audit::engine::Machine;
use fer_audit::engine::cpu::Cpu;
use fer_audit::nn::model::Input;
use fer_audit::nn::training::Recipe;
use fer_audit::nn::training::objective::{Batch, Objective, Room, method};
use fer_audit::record::emotion::Emotion;

use crate::fixtures::{CERTIFY, RECIPE};
use crate::support::Sandbox;

#[test]
fn each_objective_changes_the_fit_and_resumes_from_a_kill_to_the_same_predictions() {
    let (sandbox, mut seen) = (Sandbox::drawn(&[0, 1, 2], 10), Vec::new());
    sandbox.edit("fer-audit.toml", "baseline = \"quick.toml\"", "");
    let certify = format!("{CERTIFY} --conditions leave-one-out");
    let objectives = [
        "erm",
        "entropy-regularisation",
        "coral",
        "dann",
        "group-dro",
        "mixup",
    ]
    .map(|name| format!("objective = \"{name}\""));
    for objective in objectives.into_iter().chain([
        "optimiser = \"adamw\"".into(),
        "sampler = \"class-balanced\"".into(),
    ]) {
        // 112 images in batches of 37 leave one over.
        sandbox.write(
            "quick.toml",
            RECIPE
                .replace("= 16", "= 37")
                .replace("epochs = 3", &format!("epochs = 6\n{objective}")),
        );
        sandbox.run(&certify).judged();
        let wanted = sandbox.read("audits/quick/predictions.csv");
        fs::remove_dir_all(sandbox.path(".fer-audit")).unwrap();
        sandbox.kill_within_a_fit(&certify);
        sandbox.run(&certify).judged();
        assert!(
            sandbox.read("audits/quick/predictions.csv") == wanted,
            "{objective} does not resume exactly"
        );
        assert!(
            !seen.contains(&wanted),
            "{objective} is the same as another"
        );
        seen.push(wanted);
    }
}

#[test]
fn mixup_blends_faces_and_targets_alike_and_only_across_sources() {
    let batch = Batch {
        labels: Emotion::ALL[..4].to_vec(),
        domains: vec![0, 2, 0, 0],
        rate: 0.1,
    };
    let recipe = Recipe {
        objective: Objective::Mixup,
        strengths: Some(vec![5.0]),
        ..Recipe::default()
    };
    let mut room = Room {
        machine: &mut Machine::new(Box::<Cpu>::default()),
        capacity: 4,
        features: 1,
    };
    let method = method(&mut room, &recipe, &[9, 9, 9], 0).unwrap();
    let greys = [0, 80, 160, 240];
    let (faces, mut targets) = (greys.map(|grey| [grey; 4]), batch.targets());
    let mut input = Input::Faces(faces.iter().map(|face| (&face[..], true)).collect());
    method.prepare(
        &batch,
        &mut input,
        &mut targets,
        &mut fer_audit::util::random::stream("test", &[]),
    );
    for (row, (face, shares)) in input.pixels().chunks(4).zip(targets.chunks(7)).enumerate() {
        let parts: Vec<_> = (0..4).filter(|&image| shares[image] > 0.0).collect();
        assert!(
            parts.len() == 2
                && parts.contains(&row)
                && parts.contains(&1)
                && (shares.iter().sum::<f32>() - 0.25).abs() < 1e-6
        );
        assert!(
            (parts
                .iter()
                .map(|&image| 4.0 * shares[image] * f32::from(greys[image]))
                .sum::<f32>()
                - f32::from(face[0]))
            .abs()
                <= 0.5
        );
    }
}
