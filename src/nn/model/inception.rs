//! Inception-ResNet-v1 (Szegedy et al., AAAI 2017), with the tensor names of facenet-pytorch.

use super::graph::{Architecture, ResidualSpec, Scaling, UnitSpec, Value};
use crate::engine::Window;

/// Under this, the last reduction has no pixel left.
pub const MIN_SIZE: usize = 75;
const EPSILON: f32 = 1e-3;
const POINT: Window = Window::POINT;
const SAME: Window = Window::same(3, 1);
const VALID: Window = Window::valid(3, 1);
const HALVING: Window = Window::valid(3, 2);

/// Units in a row: the filters and the window of each.
type Branch<'a> = &'a [(usize, Window)];

/// A window of one row, and then of one column.
const fn cross(len: usize) -> [Window; 2] {
    [
        Window {
            size: [1, len],
            pad: [0, len / 2],
            ..POINT
        },
        Window {
            size: [len, 1],
            pad: [len / 2, 0],
            ..POINT
        },
    ]
}

pub fn inception_resnet_v1(side: usize) -> Architecture {
    let mut architecture = Architecture::new(
        side,
        Scaling {
            mean: [127.5; 3],
            deviation: [128.0; 3],
        },
    );
    let net = &mut architecture;
    let mut value = unit(net, "conv2d_1a", None, (32, HALVING));
    for (name, part) in [
        ("2a", (32, VALID)),
        ("2b", (64, SAME)),
        ("3b", (80, POINT)),
        ("4a", (192, VALID)),
        ("4b", (256, HALVING)),
    ] {
        value = unit(net, &format!("conv2d_{name}"), Some(value), part);
        if name == "2b" {
            value = net.max_pool("maxpool_3a", value, HALVING);
        }
    }

    let block35: [Branch; 3] = [
        &[(32, POINT)],
        &[(32, POINT), (32, SAME)],
        &[(32, POINT), (32, SAME), (32, SAME)],
    ];
    let block17: [Branch; 2] = [
        &[(128, POINT)],
        &[(128, POINT), (128, cross(7)[0]), (128, cross(7)[1])],
    ];
    let block8: [Branch; 2] = [
        &[(192, POINT)],
        &[(192, POINT), (192, cross(3)[0]), (192, cross(3)[1])],
    ];
    value = (0..5).fold(value, |value, index| {
        block(
            net,
            &format!("repeat_1.{index}"),
            value,
            &block35,
            0.17,
            true,
        )
    });
    value = reduction(
        net,
        "mixed_6a",
        value,
        &[
            &[(384, HALVING)],
            &[(192, POINT), (192, SAME), (256, HALVING)],
        ],
    );
    value = (0..10).fold(value, |value, index| {
        block(
            net,
            &format!("repeat_2.{index}"),
            value,
            &block17,
            0.1,
            true,
        )
    });
    let mixed_7a: [Branch; 3] = [
        &[(256, POINT), (384, HALVING)],
        &[(256, POINT), (256, HALVING)],
        &[(256, POINT), (256, SAME), (256, HALVING)],
    ];
    value = reduction(net, "mixed_7a", value, &mixed_7a);
    value = (0..5).fold(value, |value, index| {
        block(net, &format!("repeat_3.{index}"), value, &block8, 0.2, true)
    });
    value = block(net, "block8", value, &block8, 1.0, false);

    let input = Some(net.average_with_dropout("avgpool_1a", value, 0.6));
    let names = ["last_linear".into(), "last_bn".into()];
    net.dense(UnitSpec {
        names,
        input,
        window: POINT,
        filters: 512,
        epsilon: EPSILON,
        shortcut: None,
        relu: false,
    });
    architecture
}

fn unit(
    net: &mut Architecture,
    name: &str,
    input: Option<Value>,
    (filters, window): (usize, Window),
) -> Value {
    let names = [format!("{name}.conv"), format!("{name}.bn")];
    net.unit(UnitSpec {
        names,
        input,
        window,
        filters,
        epsilon: EPSILON,
        shortcut: None,
        relu: true,
    })
}

fn branches(net: &mut Architecture, name: &str, input: Value, branches: &[Branch]) -> Vec<Value> {
    let branch = |(number, parts): (usize, &Branch)| {
        parts
            .iter()
            .enumerate()
            .fold(input, |value, (index, &part)| {
                let place = if parts.len() == 1 {
                    String::new()
                } else {
                    format!(".{index}")
                };
                unit(
                    net,
                    &format!("{name}.branch{number}{place}"),
                    Some(value),
                    part,
                )
            })
    };
    branches.iter().enumerate().map(branch).collect()
}

fn block(
    net: &mut Architecture,
    name: &str,
    shortcut: Value,
    parts: &[Branch],
    scale: f32,
    relu: bool,
) -> Value {
    let ends = branches(net, name, shortcut, parts);
    let input = net.concatenate(name, ends);
    net.residual(ResidualSpec {
        name: format!("{name}.conv2d"),
        input,
        shortcut,
        scale,
        relu,
    })
}

fn reduction(net: &mut Architecture, name: &str, input: Value, parts: &[Branch]) -> Value {
    let mut ends = branches(net, name, input, parts);
    ends.push(net.max_pool(&format!("{name}.pool"), input, HALVING));
    net.concatenate(name, ends)
}
