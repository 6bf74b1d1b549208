//! Each objective's step against an independent calculation in PyTorch.

use fer_audit::emotion::Emotion;
use fer_audit::engine::cpu::Cpu;
use fer_audit::model::{Architecture, Input, Midway, Network, Optimiser, Rule, State};
use fer_audit::random;
use fer_audit::train::Recipe;
use fer_audit::train::objective::{Batch, Objective, method};
use rand::RngExt;
use serde_json::json;

use crate::python;
use crate::support::Sandbox;

#[test]
#[ignore = "needs PyTorch"]
fn gradients_of_features_and_heads_agree_with_pytorch() {
    let (sandbox, mut random, width) = (Sandbox::new(), random::stream("objectives", &[]), 12);
    // Of four sources, one is absent and one has a single image.
    let (sizes, domains) = ([170, 9000, 40, 500], vec![0, 1, 1, 3, 1, 0, 1, 1, 0, 1, 1]);
    let batch =
        Batch { labels: (0..domains.len()).map(|row| Emotion::ALL[row * row % 5]).collect(), domains, rate: 10.0 };
    for objective in [Objective::EntropyRegularisation, Objective::Coral, Objective::Dann, Objective::GroupDro] {
        let head_dropout = (objective == Objective::EntropyRegularisation).then_some(0.0);
        let mut method = method(&Recipe { objective, head_dropout, ..Recipe::default() }, &sizes, width, 0);
        let [features, logits] =
            [width, 7].map(|len| (0..len * batch.labels.len()).map(|_| random.random_range(-3.0..9.0)).collect());
        let (mut midway, before) = (
            Midway { features, logits, targets: batch.targets(), feature_gradient: None, own_loss: 0.0 },
            json!(method.state()),
        );
        method.steer(&batch, &mut midway, &mut random).unwrap();
        let Midway { features, logits, targets, feature_gradient, own_loss } = midway;
        let step = json!({
            "objective": objective, "sizes": sizes, "domains": batch.domains, "rate": batch.rate,
            "labels": batch.labels.iter().map(|label| label.index()).collect::<Vec<_>>(),
            "features": features, "logits": logits, "targets": targets, "feature_gradient": feature_gradient,
            "own_loss": own_loss, "before": before, "after": method.state(),
        });
        check(&sandbox, &step);
    }
}

fn check(sandbox: &Sandbox, step: &serde_json::Value) {
    sandbox.write("step.json", step.to_string());
    let errors = python(sandbox, "objectives.py", &[]);
    println!("{}: {errors}", step["objective"]);
    assert!(
        errors.get("loss").is_some()
            && errors.as_object().unwrap().values().all(|error| error.as_f64().unwrap() < 1e-3)
    );
}

/// These two only change the batch, so a whole step of a classifier is compared.
#[test]
#[ignore = "needs PyTorch"]
fn plain_and_mixed_steps_agree_with_pytorch() {
    let (sandbox, mut random, head) = (Sandbox::new(), random::stream("mixup", &[]), Architecture::head_only(12));
    let batch = Batch { labels: Emotion::ALL.into(), domains: vec![0, 1, 1, 3, 1, 0, 3], rate: 0.1 };
    for (objective, strengths) in [(Objective::Erm, None), (Objective::Mixup, Some(vec![2.0]))] {
        let features: Vec<f32> = (0..7 * 12).map(|_| random.random_range(-3.0..9.0)).collect();
        let (mut input, mut targets) = (Input::Features(features.clone()), batch.targets());
        method(&Recipe { objective, strengths, ..Recipe::default() }, &[9; 4], 12, 0).prepare(
            &batch,
            &mut input,
            &mut targets,
            &mut random,
        );
        let start = State::zeros(&head).with_new_head(&head, 0);
        let mut network = Network::new(&head, Box::<Cpu>::default(), &start, 7).unwrap();
        network.start_learning(Optimiser { rule: Rule::Sgd, momentum: 0.0, weight_decay: 0.0 }, None).unwrap();
        network.step(&input, &targets).unwrap();
        let step = json!({
            "objective": objective, "sizes": [9, 9, 9, 9], "domains": batch.domains, "labels": Vec::from_iter(0..7),
            "features": features, "targets": targets, "head": start.parameters,
            "loss": network.take_loss().unwrap(), "head_gradient": network.gradients().unwrap(),
        });
        check(&sandbox, &step);
    }
}
