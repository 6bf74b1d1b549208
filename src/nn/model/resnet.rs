//! Residual networks (He et al., CVPR 2016), with the tensor names of their published files.

use super::graph::{Architecture, Scaling, UnitSpec, Value};
use crate::engine::Window;

const IMAGENET: Scaling = Scaling {
    mean: [123.675, 116.28, 103.53],
    deviation: [58.395, 57.12, 57.375],
};
const VGGFACE2_RED_FIRST: [f32; 3] = [131.0912, 103.8827, 91.4953];

/// Whose conventions a network follows. The weights of one load into another, and give wrong features.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Port {
    /// torchvision's and timm's.
    Torch,
    /// The same, for colour pictures that are already scaled.
    Colour,
    /// Caffe's, with torchvision's names and blue first, as in cydonia999/VGGFace2-pytorch.
    Caffe,
    /// Caffe's, with Caffe's names and red first, as in Samuel Albanie's conversions.
    CaffeDag,
}

/// One convolution of a block.
#[derive(Clone, Copy)]
struct Part {
    size: usize,
    stride: usize,
    filters: usize,
}

struct Builder {
    net: Architecture,
    port: Port,
    last: Value,
}

pub fn small(side: usize) -> Architecture {
    let mut builder = Builder::new(
        side,
        Port::Torch,
        Part {
            size: 5,
            stride: 2,
            filters: 32,
        },
    );
    builder.last = builder.net.unit(unit(
        ["conv2".into(), "bn2".into()],
        Some(builder.last),
        Part {
            size: 3,
            stride: 1,
            filters: 32,
        },
    ));
    builder.block([0, 0], &basic(64, 2));
    builder.net
}

pub fn resnet18(side: usize) -> Architecture {
    resnet(side, Port::Torch, [2, 2, 2, 2], basic)
}

pub fn resnet50(side: usize, port: Port) -> Architecture {
    resnet(side, port, [3, 4, 6, 3], |filters, stride| {
        bottleneck(filters, stride, port)
    })
}

/// Someone else's ResNet of any depth, for colour pictures.
pub fn in_colour(side: usize, depths: [usize; 4], has_bottlenecks: bool) -> Architecture {
    resnet(side, Port::Colour, depths, |filters, stride| {
        if has_bottlenecks {
            bottleneck(filters, stride, Port::Colour)
        } else {
            basic(filters, stride)
        }
    })
}

fn bottleneck(filters: usize, stride: usize, port: Port) -> Vec<Part> {
    let strides = if matches!(port, Port::Torch | Port::Colour) {
        [1, stride]
    } else {
        [stride, 1]
    };
    vec![
        Part {
            size: 1,
            stride: strides[0],
            filters,
        },
        Part {
            size: 3,
            stride: strides[1],
            filters,
        },
        Part {
            size: 1,
            stride: 1,
            filters: 4 * filters,
        },
    ]
}

fn basic(filters: usize, stride: usize) -> Vec<Part> {
    vec![
        Part {
            size: 3,
            stride,
            filters,
        },
        Part {
            size: 3,
            stride: 1,
            filters,
        },
    ]
}

fn resnet(
    side: usize,
    port: Port,
    depths: [usize; 4],
    parts: impl Fn(usize, usize) -> Vec<Part>,
) -> Architecture {
    let mut builder = Builder::new(
        side,
        port,
        Part {
            size: 7,
            stride: 2,
            filters: 64,
        },
    );
    for (stage, depth) in depths.into_iter().enumerate() {
        for index in 0..depth {
            builder.block(
                [stage, index],
                &parts(64 << stage, if stage > 0 && index == 0 { 2 } else { 1 }),
            );
        }
    }
    builder.net
}

impl Builder {
    fn new(side: usize, port: Port, stem: Part) -> Self {
        let [red, green, blue] = VGGFACE2_RED_FIRST;
        // Caffe's pool pads only the right and the bottom.
        let caffe = |mean| {
            (
                Scaling {
                    mean,
                    deviation: [1.0; 3],
                },
                Window {
                    ceil: true,
                    ..Window::valid(3, 2)
                },
            )
        };
        let ((scaling, pool), names) = match port {
            Port::Torch | Port::Colour => ((IMAGENET, Window::same(3, 2)), ["conv1", "bn1"]),
            Port::Caffe => (caffe([blue, green, red]), ["conv1", "bn1"]),
            Port::CaffeDag => (
                caffe([red, green, blue]),
                ["conv1_7x7_s2", "conv1_7x7_s2_bn"],
            ),
        };
        let mut net = Architecture {
            is_colour: port == Port::Colour,
            ..Architecture::new(side, scaling)
        };
        let stem = net.unit(unit(names.map(str::to_owned), None, stem));
        Self {
            last: net.max_pool("maxpool", stem, pool),
            net,
            port,
        }
    }

    /// The names of a block's part, counted from 1, or of its projection, which is 0.
    fn names(&self, [stage, index]: [usize; 2], part: usize) -> [String; 2] {
        if self.port == Port::CaffeDag {
            let name = format!(
                "conv{}_{}_{}",
                stage + 2,
                index + 1,
                ["1x1_proj", "1x1_reduce", "3x3", "1x1_increase"][part]
            );
            return [name.clone(), name + "_bn"];
        }
        let names = if part == 0 {
            ["downsample.0".into(), "downsample.1".into()]
        } else {
            [format!("conv{part}"), format!("bn{part}")]
        };
        names.map(|name: String| format!("layer{}.{index}.{name}", stage + 1))
    }

    fn block(&mut self, place: [usize; 2], parts: &[Part]) {
        let (stride, filters) = (
            parts.iter().map(|part| part.stride).product(),
            parts[parts.len() - 1].filters,
        );
        let mut shortcut = self.last;
        // The projection goes first, so that it is last in the backward pass and only adds to a gradient.
        if stride > 1 || self.net.layers[shortcut].output.channels != filters {
            let projection = unit(
                self.names(place, 0),
                Some(shortcut),
                Part {
                    size: 1,
                    stride,
                    filters,
                },
            );
            shortcut = self.net.unit(UnitSpec {
                relu: false,
                ..projection
            });
        }
        for (number, &part) in (1..).zip(parts) {
            let spec = unit(self.names(place, number), Some(self.last), part);
            self.last = self.net.unit(UnitSpec {
                shortcut: (number == parts.len()).then_some(shortcut),
                ..spec
            });
        }
    }
}

fn unit(names: [String; 2], input: Option<Value>, part: Part) -> UnitSpec {
    let window = Window::same(part.size, part.stride);
    UnitSpec {
        names,
        input,
        window,
        filters: part.filters,
        epsilon: 1e-5,
        shortcut: None,
        relu: true,
    }
}
