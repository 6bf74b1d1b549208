//! Each objective's step against an independent calculation in PyTorch.

use fer_audit::emotion::Emotion;
use fer_audit::model::Midway;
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
        let (mut midway, before) =
            (Midway { features, logits, targets: batch.targets(), feature_gradient: None }, json!(method.state()));
        method.steer(&batch, &mut midway, &mut random).unwrap();
        let Midway { features, logits, targets, feature_gradient } = midway;
        let step = json!({
            "objective": objective, "sizes": sizes, "domains": batch.domains, "rate": batch.rate,
            "labels": batch.labels.iter().map(|label| label.index()).collect::<Vec<_>>(),
            "features": features, "logits": logits, "targets": targets, "feature_gradient": feature_gradient,
            "before": before, "after": method.state(),
        });
        sandbox.write("step.json", step.to_string());
        let errors = python(&sandbox, "objectives.py", &[]);
        println!("{objective:?}: {errors}");
        assert!(
            !errors.as_object().unwrap().is_empty()
                && errors.as_object().unwrap().values().all(|error| error.as_f64().unwrap() < 1e-3)
        );
    }
}
