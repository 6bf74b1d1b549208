//! Residual networks (He et al., CVPR 2016), with the tensor names of torchvision and timm.

use super::graph::{Architecture, Scaling, UnitSpec, Value};
use crate::engine::Window;

const IMAGENET: Scaling = Scaling { mean: [123.675, 116.28, 103.53], deviation: [58.395, 57.12, 57.375] };

/// One convolution of a block.
struct Part {
    size: usize,
    stride: usize,
    filters: usize,
}

pub fn small(side: usize) -> Architecture {
    let (mut net, stem) = stem(side, Part { size: 5, stride: 2, filters: 32 });
    let inner = unit(["conv2".into(), "bn2".into()], Some(stem), &Part { size: 3, stride: 1, filters: 32 });
    let inner = net.unit(inner);
    block(&mut net, "layer1.0", inner, &basic(64, 2));
    net
}

pub fn resnet18(side: usize) -> Architecture {
    resnet(side, [2, 2, 2, 2], basic)
}

pub fn resnet50(side: usize) -> Architecture {
    resnet(side, [3, 4, 6, 3], |filters, stride| {
        vec![
            Part { size: 1, stride: 1, filters },
            Part { size: 3, stride, filters },
            Part { size: 1, stride: 1, filters: 4 * filters },
        ]
    })
}

fn basic(filters: usize, stride: usize) -> Vec<Part> {
    vec![Part { size: 3, stride, filters }, Part { size: 3, stride: 1, filters }]
}

fn resnet(side: usize, depths: [usize; 4], parts: fn(usize, usize) -> Vec<Part>) -> Architecture {
    let (mut net, mut value) = stem(side, Part { size: 7, stride: 2, filters: 64 });
    for (stage, depth) in depths.into_iter().enumerate() {
        for index in 0..depth {
            let stride = if stage > 0 && index == 0 { 2 } else { 1 };
            value = block(&mut net, &format!("layer{}.{index}", stage + 1), value, &parts(64 << stage, stride));
        }
    }
    net
}

fn stem(side: usize, part: Part) -> (Architecture, Value) {
    let mut net = Architecture::new(side, IMAGENET);
    let stem = unit(["conv1".into(), "bn1".into()], None, &part);
    let stem = net.unit(stem);
    let pooled = net.max_pool("maxpool", stem, Window::same(3, 2));
    (net, pooled)
}

fn block(net: &mut Architecture, name: &str, input: Value, parts: &[Part]) -> Value {
    let (stride, filters) = (parts.iter().map(|part| part.stride).product(), parts[parts.len() - 1].filters);
    // The projection goes first, so that it is last in the backward pass and only adds to a gradient.
    let shortcut = if stride == 1 && net.layers[input].output.channels == filters {
        input
    } else {
        let names = [0, 1].map(|index| format!("{name}.downsample.{index}"));
        let projection = unit(names, Some(input), &Part { size: 1, stride, filters });
        net.unit(UnitSpec { relu: false, ..projection })
    };
    (1..).zip(parts).fold(input, |value, (number, part)| {
        let spec = unit([format!("{name}.conv{number}"), format!("{name}.bn{number}")], Some(value), part);
        net.unit(UnitSpec { shortcut: (number == parts.len()).then_some(shortcut), ..spec })
    })
}

fn unit(names: [String; 2], input: Option<Value>, part: &Part) -> UnitSpec {
    let window = Window::same(part.size, part.stride);
    UnitSpec { names, input, window, filters: part.filters, epsilon: 1e-5, shortcut: None, relu: true }
}
