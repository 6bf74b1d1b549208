//! Inception-ResNet-v1 (Szegedy et al., AAAI 2017), with the tensor names of facenet-pytorch.

use super::builder::{ResidualSpec, UnitNames, UnitSpec};
use super::graph::{Architecture, Scaling, Value};
use crate::engine::Window;

/// For smaller faces, the last reduction has no pixel left.
pub const MIN_SIZE: usize = 75;
const SCALING: Scaling = Scaling {
    mean: [127.5; 3],
    deviation: [128.0; 3],
};
const EPSILON: f32 = 1e-3;
const DROPOUT: f32 = 0.6;
const FEATURES: usize = 512;

/// One unit of the network.
#[derive(Clone, Copy)]
struct Part {
    filters: usize,
    window: Window,
}

/// Units in a row.
type Branch = &'static [Part];

/// Branches whose outputs are joined, projected, scaled and added to their input.
struct Block {
    branches: &'static [Branch],
    scale: f32,
    relu: bool,
}

const BLOCK_35: Block = Block {
    branches: &[
        &[point(32)],
        &[point(32), same(32)],
        &[point(32), same(32), same(32)],
    ],
    scale: 0.17,
    relu: true,
};
const BLOCK_17: Block = Block {
    branches: &[&[point(128)], &[point(128), row(7, 128), column(7, 128)]],
    scale: 0.1,
    relu: true,
};
const BLOCK_8: Block = Block {
    branches: &[&[point(192)], &[point(192), row(3, 192), column(3, 192)]],
    scale: 0.2,
    relu: true,
};
const LAST_BLOCK: Block = Block {
    scale: 1.0,
    relu: false,
    ..BLOCK_8
};
const MIXED_6A: &[Branch] = &[&[halving(384)], &[point(192), same(192), halving(256)]];
const MIXED_7A: &[Branch] = &[
    &[point(256), halving(384)],
    &[point(256), halving(256)],
    &[point(256), same(256), halving(256)],
];
const HALVING: Window = Window::valid(3, 2);

/// 1 x 1.
const fn point(filters: usize) -> Part {
    let window = Window::POINT;
    Part { filters, window }
}

/// 3 x 3, padded.
const fn same(filters: usize) -> Part {
    let window = Window::same(3, 1);
    Part { filters, window }
}

/// 3 x 3, not padded.
const fn valid(filters: usize) -> Part {
    let window = Window::valid(3, 1);
    Part { filters, window }
}

/// 3 x 3, not padded, with a stride of 2.
const fn halving(filters: usize) -> Part {
    let window = HALVING;
    Part { filters, window }
}

/// 1 x `len`, padded.
const fn row(len: usize, filters: usize) -> Part {
    let window = Window {
        size: [1, len],
        pad: [0, len / 2],
        ..Window::POINT
    };
    Part { filters, window }
}

/// `len` x 1, padded.
const fn column(len: usize, filters: usize) -> Part {
    let window = Window {
        size: [len, 1],
        pad: [len / 2, 0],
        ..Window::POINT
    };
    Part { filters, window }
}

/// The network for faces of `size` pixels, which must be at least [`MIN_SIZE`].
pub fn inception_resnet_v1(size: usize) -> Architecture {
    let mut architecture = Architecture::new(size, SCALING);
    let net = &mut architecture;
    let mut value = unit(net, "conv2d_1a", None, halving(32));
    value = unit(net, "conv2d_2a", Some(value), valid(32));
    value = unit(net, "conv2d_2b", Some(value), same(64));
    value = net.max_pool("maxpool_3a", value, HALVING);
    value = unit(net, "conv2d_3b", Some(value), point(80));
    value = unit(net, "conv2d_4a", Some(value), valid(192));
    value = unit(net, "conv2d_4b", Some(value), halving(256));

    for index in 0..5 {
        value = block(net, &format!("repeat_1.{index}"), value, &BLOCK_35);
    }
    value = reduction(net, "mixed_6a", value, MIXED_6A);
    for index in 0..10 {
        value = block(net, &format!("repeat_2.{index}"), value, &BLOCK_17);
    }
    value = reduction(net, "mixed_7a", value, MIXED_7A);
    for index in 0..5 {
        value = block(net, &format!("repeat_3.{index}"), value, &BLOCK_8);
    }
    value = block(net, "block8", value, &LAST_BLOCK);

    value = net.average_with_dropout("avgpool_1a", value, DROPOUT);
    net.dense(UnitSpec {
        names: UnitNames::new("last_linear", "last_bn"),
        input: Some(value),
        window: Window::POINT,
        filters: FEATURES,
        epsilon: EPSILON,
        shortcut: None,
        relu: false,
    });
    architecture
}

fn unit(net: &mut Architecture, name: &str, input: Option<Value>, part: Part) -> Value {
    net.unit(UnitSpec {
        names: UnitNames::new(format!("{name}.conv"), format!("{name}.bn")),
        input,
        window: part.window,
        filters: part.filters,
        epsilon: EPSILON,
        shortcut: None,
        relu: true,
    })
}

/// Adds branches that all read `input`, and returns the output of each.
fn branches(net: &mut Architecture, name: &str, input: Value, branches: &[Branch]) -> Vec<Value> {
    let mut outputs = Vec::new();
    for (number, parts) in branches.iter().enumerate() {
        let mut value = input;
        for (index, &part) in parts.iter().enumerate() {
            let name = if parts.len() == 1 {
                format!("{name}.branch{number}")
            } else {
                format!("{name}.branch{number}.{index}")
            };
            value = unit(net, &name, Some(value), part);
        }
        outputs.push(value);
    }
    outputs
}

fn block(net: &mut Architecture, name: &str, input: Value, block: &Block) -> Value {
    let outputs = branches(net, name, input, block.branches);
    let joined = net.concatenate(name, outputs);
    net.residual(ResidualSpec {
        name: format!("{name}.conv2d"),
        input: joined,
        shortcut: input,
        scale: block.scale,
        relu: block.relu,
    })
}

/// Halves the grid: joins some strided branches and a pool.
fn reduction(net: &mut Architecture, name: &str, input: Value, strided: &[Branch]) -> Value {
    let mut outputs = branches(net, name, input, strided);
    outputs.push(net.max_pool(&format!("{name}.pool"), input, HALVING));
    net.concatenate(name, outputs)
}
