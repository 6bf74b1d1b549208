//! The networks and the weight readers against PyTorch, on real faces.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};
use fer_audit::data::picture::Picture;
use fer_audit::engine::cpu::Cpu;
use fer_audit::nn::model::{Backbone, Input, Network, Optimiser, Rule, State};
use fer_audit::nn::weights::{Hub, Tensors, WeightsFile};

use crate::support::Sandbox;
use crate::{python, real_faces};

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor
        .to_dtype(DType::F64)
        .unwrap()
        .flatten_all()
        .unwrap()
        .to_vec1()
        .unwrap()
}

fn read(sandbox: &Sandbox, file: &str) -> Tensors {
    WeightsFile::open(file, &sandbox.path(""), &Hub::Online)
        .unwrap()
        .tensors()
        .unwrap()
}

/// Saves some real faces for the peer, and returns them.
pub fn faces(sandbox: &Sandbox, skip: usize, count: usize, side: usize) -> Vec<u8> {
    let table = sandbox.read("tables/facial_expressions.csv");
    let paths = table
        .lines()
        .skip(1 + skip)
        .step_by(37)
        .take(count)
        .map(|row| format!("data/facial_expressions/{}", row.split(',').next().unwrap()));
    let face = |path: String| {
        Picture::decode(&std::fs::read(sandbox.path(&path)).unwrap())
            .unwrap()
            .into_grey()
            .resized(side, side)
            .pixels
    };
    let faces: Vec<_> = paths.flat_map(face).collect();
    let tensor = Tensor::from_slice(&faces, (count, side, side), &Device::Cpu).unwrap();
    candle_core::safetensors::save(
        &HashMap::from([("faces", tensor)]),
        sandbox.path("faces.safetensors"),
    )
    .unwrap();
    faces
}

fn batch(faces: &[u8], side: usize) -> Input<'_> {
    Input::Faces(
        faces
            .chunks(side * side)
            .map(|face| (face, false))
            .collect(),
    )
}

const NETWORKS: [(Backbone, &str); 5] = [
    (Backbone::InceptionResnetV1, "inception"),
    (Backbone::Resnet18, "resnet18"),
    (Backbone::Resnet50, "resnet50"),
    (Backbone::Resnet50Vggface2, "resnet50-vggface2"),
    (Backbone::Resnet50Vggface2Dag, "resnet50-vggface2-dag"),
];

#[test]
#[ignore = "needs PyTorch, the hub and real faces"]
fn features_agree_with_pytorch_from_every_file_format() {
    let sandbox = real_faces("");
    for (backbone, name) in NETWORKS {
        let files = python(&sandbox, "networks.py", &["save", name]);
        let first = read(&sandbox, "weights.safetensors");
        for file in files.as_array().unwrap() {
            let other = read(&sandbox, file.as_str().unwrap());
            assert!(
                first.keys().eq(other.keys())
                    && first
                        .iter()
                        .all(|(key, tensor)| values(tensor) == values(&other[key])),
                "{name} in {file}"
            );
        }
        // timm's own file comes by way of our download.
        let tensors = if name.contains("vggface2") || name == "inception" {
            first
        } else {
            read(&sandbox, &format!("hf:timm/{name}.a1_in1k"))
        };
        for side in [224, 75] {
            let (architecture, faces) = (backbone.architecture(side), faces(&sandbox, 0, 5, side));
            let wanted: Vec<f32> =
                serde_json::from_value(python(&sandbox, "networks.py", &["features", name]))
                    .unwrap();
            let state = State::import(&architecture, &tensors).unwrap();
            let found = Network::new(&architecture, Box::<Cpu>::default(), &state, 5)
                .unwrap()
                .features(&batch(&faces, side))
                .unwrap();
            let worst = found
                .iter()
                .zip(&wanted)
                .map(|(found, wanted)| (found - wanted).abs())
                .fold(0.0, f32::max);
            println!("{name} at {side} px: features differ by at most {worst:.1e}");
            assert!(
                found.len() == wanted.len()
                    && worst < 1e-3
                    && wanted.iter().any(|&value| value > 0.5)
            );
        }
    }
}

/// In f32 a few values land on the other side of a ReLU, and which ones is chance. So errors are pooled over batches.
#[test]
#[ignore = "needs PyTorch, the hub and real faces"]
fn gradients_agree_with_pytorchs_in_f64() {
    const BATCHES: usize = 8;
    let (sandbox, count, side) = (real_faces(""), 8, 96);
    for (backbone, name) in &NETWORKS[..4] {
        let architecture = backbone.architecture(side);
        python(&sandbox, "networks.py", &["save", name]);
        let start = State::import(&architecture, &read(&sandbox, "weights.safetensors"))
            .unwrap()
            .with_new_head(&architecture, 0);
        let save = |state: &State, file: &str| {
            candle_core::safetensors::save(
                &state.export(&architecture).unwrap().into_iter().collect(),
                sandbox.path(file),
            )
            .unwrap()
        };
        save(&start, "start.safetensors");
        for number in 0..BATCHES {
            let faces = faces(&sandbox, number, count, side);
            std::fs::rename(
                sandbox.path("faces.safetensors"),
                sandbox.path(&format!("faces-{number}.safetensors")),
            )
            .unwrap();
            let mut network =
                Network::new(&architecture, Box::<Cpu>::default(), &start, count).unwrap();
            network
                .start_learning(
                    Optimiser {
                        rule: Rule::Sgd,
                        momentum: 0.0,
                        weight_decay: 0.0,
                    },
                    None,
                )
                .unwrap();
            let targets: Vec<_> = (0..count * 7)
                .map(|index| f32::from(index % 7 == index / 7 % 7) / count as f32)
                .collect();
            network.step(&batch(&faces, side), &targets).unwrap();
            save(
                &State {
                    parameters: network.gradients().unwrap(),
                    ..network.state().unwrap()
                },
                &format!("ours-{number}.safetensors"),
            );
        }
        let errors = python(
            &sandbox,
            "networks.py",
            &["gradients", name, &BATCHES.to_string()],
        );
        println!("{name}: {errors}");
        // Inception-ResNet does not reach twice PyTorch's error (see docs/measurements.md), so it has a fixed bound.
        let bound = if *name == "inception" {
            0.01
        } else {
            2.0 * errors["pytorch"].as_f64().unwrap()
        };
        assert!(errors["ours"].as_f64().unwrap() <= bound);
        assert!(errors["running_statistics"].as_f64().unwrap() < 1e-4);
    }
}
