//! The gradients of the linear classifier and its loss.

use super::*;

/// The results of one forward and backward pass.
struct Pass {
    loss: Vec<f32>,
    of_features: Vec<f32>,
    of_weights: Vec<f32>,
}

#[test]
fn the_classifiers_gradients_are_numerically_right() {
    let classes = 7;
    let rows = 4;
    let width = 37;
    let features = noise("features", rows * width);
    let weights = noise("weights", classes * (width + 1));
    let targets: Vec<f32> = noise("targets", rows * classes)
        .iter()
        .map(|value| value.abs() / 10.0)
        .collect();
    let run = |features: &[f32], weights: &[f32]| {
        let mut machine = TestMachine::new();
        let features = machine.put(features);
        let weights = machine.put(weights);
        let targets = machine.put(&targets);
        let loss = machine.put(&[0.0]);
        let logits = machine.nans(targets.len);
        let gradient = machine.nans(targets.len);
        let of_features = machine.nans(features.len);
        let of_weights = machine.nans(weights.len);
        let kernel = Linear {
            classes,
            features,
            weights,
            logits,
        };
        machine.run(kernel, logits);
        let kernel = CrossEntropy {
            classes,
            logits,
            targets,
            loss,
            gradient,
        };
        let loss = machine.run(kernel, loss);
        let kernel = LinearGradient {
            classes,
            features,
            weights,
            gradient,
            weight_gradient: of_weights,
            feature_gradient: Some(of_features),
        };
        Pass {
            loss,
            of_features: machine.run(kernel, of_features),
            of_weights: machine.get(of_weights),
        }
    };
    let Pass {
        of_features,
        of_weights,
        ..
    } = run(&features, &weights);
    check_gradient(&features, &[1.0], &of_features, 0.02, |features| {
        run(features, &weights).loss
    });
    check_gradient(&weights, &[1.0], &of_weights, 0.02, |weights| {
        run(&features, weights).loss
    });
}
