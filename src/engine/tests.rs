//! Forward kernels against their definitions, and backward kernels against finite differences.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;

use super::cpu::{Cpu, Isa};
use super::*;

struct Rig(Machine);

fn noise(name: &str, len: usize) -> Vec<f32> {
    let mut random = crate::util::random::stream(name, &[]);
    (0..len).map(|_| random.random_range(-1.0..1.0)).collect()
}

impl Rig {
    fn new() -> Self {
        Self::on(Isa::default())
    }

    fn on(isa: Isa) -> Self {
        Self(Machine::new(Box::new(Cpu::with_isa(isa))))
    }

    fn put(&mut self, values: &[f32]) -> Span {
        self.0.upload(Element::Float, values).unwrap()
    }

    /// Full of NaN, so that a kernel that misses or reads an output cannot pass.
    fn room(&mut self, len: usize) -> Span {
        self.put(&vec![f32::NAN; len])
    }

    fn run(&mut self, kernel: impl Into<Kernel>, result: Span) -> Vec<f32> {
        self.0.backend.launch(&kernel.into()).unwrap();
        self.get(result)
    }

    fn get(&mut self, span: Span) -> Vec<f32> {
        self.0.backend.read(span).unwrap()
    }

    fn pack(&mut self, conv: Conv, purpose: Purpose, weights: &[f32], scale: Option<Span>) -> Span {
        let (weights, filter) = (
            self.put(weights),
            self.room(self.0.backend.filter_len(&conv, purpose)),
        );
        self.run(
            Pack {
                conv,
                purpose,
                weights,
                scale,
                filter,
            },
            filter,
        );
        filter
    }

    fn convolve(&mut self, conv: Conv, input: &[f32], weights: &[f32]) -> Vec<f32> {
        let filter = self.pack(conv, Purpose::Training, weights, None);
        let (input, output) = (self.put(input), self.room(conv.output_len()));
        self.run(
            Convolve::plain(conv, Purpose::Training, input, filter, output),
            output,
        )
    }

    fn conv_gradients(
        &mut self,
        conv: Conv,
        input: &[f32],
        weights: &[f32],
        gradient: &[f32],
    ) -> [Vec<f32>; 2] {
        let filter = self.pack(conv, Purpose::InputGradient, weights, None);
        let (input, gradient) = (self.put(input), self.put(gradient));
        let [of_input, of_weights] =
            [conv.input_len(), conv.weights_len()].map(|len| self.room(len));
        let once = self.run(
            InputGradient {
                conv,
                gradient,
                filter,
                accumulate: false,
                output: of_input,
            },
            of_input,
        );
        let twice = self.run(
            InputGradient {
                conv,
                gradient,
                filter,
                accumulate: true,
                output: of_input,
            },
            of_input,
        );
        assert_close(
            &twice,
            &once.iter().map(|value| 2.0 * value).collect::<Vec<_>>(),
            1e-5,
        );
        [
            once,
            self.run(
                WeightGradient {
                    conv,
                    input,
                    gradient,
                    output: of_weights,
                },
                of_weights,
            ),
        ]
    }
}

#[track_caller]
fn assert_close(found: &[f32], wanted: &[f32], tolerance: f32) {
    assert_eq!(found.len(), wanted.len());
    let largest = wanted
        .iter()
        .fold(1e-6_f32, |largest, value| largest.max(value.abs()));
    for (index, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!(
            (found - wanted).abs() <= tolerance * largest,
            "value {index} is {found} and not {wanted}"
        );
    }
}

/// Checks `analytic` against central differences of `sum(upstream * forward(point))`, at spread-out coordinates.
#[track_caller]
fn check_gradient(
    point: &[f32],
    upstream: &[f32],
    analytic: &[f32],
    step: f32,
    mut forward: impl FnMut(&[f32]) -> Vec<f32>,
) {
    let coordinates: Vec<_> = (0..24)
        .map(|index| index * (point.len() - 1) / 23)
        .collect();
    let mut loss = |index: usize, change: f32| {
        let mut moved = point.to_vec();
        moved[index] += change;
        forward(&moved)
            .iter()
            .zip(upstream)
            .map(|(&output, &weight)| f64::from(output) * f64::from(weight))
            .sum::<f64>()
    };
    let numeric: Vec<_> = coordinates
        .iter()
        .map(|&index| (loss(index, step) - loss(index, -step)) as f32 / (2.0 * step))
        .collect();
    assert_close(
        &coordinates
            .iter()
            .map(|&index| analytic[index])
            .collect::<Vec<_>>(),
        &numeric,
        5e-3,
    );
}

fn naive_conv(conv: Conv, input: &[f32], weights: &[f32]) -> Vec<f32> {
    let (grid, window, channels) = (conv.output(), conv.window, conv.input.channels);
    let mut sums = vec![0.0_f64; conv.output_len()];
    for (pixel, sums) in sums.chunks_mut(conv.filters).enumerate() {
        let (image, y, x) = (
            pixel / grid.pixels(),
            pixel / grid.width % grid.height,
            pixel % grid.width,
        );
        for tap in 0..window.taps() {
            let row = (y * window.stride + tap / window.size[1]) as isize - window.pad[0] as isize;
            let column =
                (x * window.stride + tap % window.size[1]) as isize - window.pad[1] as isize;
            if (0..conv.input.height as isize).contains(&row)
                && (0..conv.input.width as isize).contains(&column)
            {
                let start = ((image * conv.input.height + row as usize) * conv.input.width
                    + column as usize)
                    * channels;
                for channel in 0..channels {
                    for (sum, &weight) in sums
                        .iter_mut()
                        .zip(&weights[(tap * channels + channel) * conv.filters..])
                    {
                        *sum += f64::from(input[start + channel]) * f64::from(weight);
                    }
                }
            }
        }
    }
    sums.into_iter().map(|sum| sum as f32).collect()
}

fn any_conv() -> impl Strategy<Value = Conv> {
    let window = prop::sample::select(vec![
        Window::POINT,
        Window::valid(1, 2),
        Window::same(3, 1),
        Window::same(3, 1),
        Window::valid(3, 1),
        Window::same(3, 2),
        Window::valid(3, 2),
        Window {
            size: [1, 7],
            pad: [0, 3],
            ..Window::POINT
        },
        Window {
            size: [3, 1],
            pad: [1, 0],
            ..Window::POINT
        },
    ]);
    let channels = || prop::sample::select(vec![3, 10, 32, 48, 64, 80, 272]);
    (
        window,
        1..4_usize,
        0..11_usize,
        0..11_usize,
        channels(),
        channels(),
    )
        .prop_map(|(window, batch, height, width, channels, filters)| {
            let [height, width] = [(height, 0), (width, 1)]
                .map(|(extra, axis)| window.size[axis] - 2 * window.pad[axis] + extra);
            Conv {
                batch,
                input: Grid {
                    height,
                    width,
                    channels,
                },
                window,
                filters,
            }
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_convolution_matches_its_definition(conv in any_conv()) {
        let (input, weights) = (noise("input", conv.input_len()), noise("weights", conv.weights_len()));
        let [scale, bias, slopes] = ["scale", "bias", "slopes"].map(|name| noise(name, conv.filters));
        let addend = noise("addend", conv.output().values());
        let mut wanted = naive_conv(conv, &input, &weights);
        for (index, value) in wanted.iter_mut().enumerate() {
            let filter = index % conv.filters;
            *value = *value * scale[filter] + bias[filter] + addend[index % addend.len()];
            *value *= if *value < 0.0 { slopes[filter] } else { 1.0 };
        }
        let mut rig = Rig::new();
        let [input, scale, bias, slopes, addend] = [input, scale, bias, slopes, addend].map(|values| rig.put(&values));
        let (filter, output) = (rig.pack(conv, Purpose::Inference, &weights, Some(scale)), rig.room(wanted.len()));
        let plain = Convolve::plain(conv, Purpose::Inference, input, filter, output);
        let kernel = Convolve { bias: Some(bias), addend: Some(addend), activation: Activation::Leaky(slopes), ..plain };
        assert_close(&rig.run(kernel, output), &wanted, 2e-5);
    }

    #[test]
    fn a_convolutions_gradients_are_numerically_right(conv in any_conv()) {
        let (input, weights) = (noise("input", conv.input_len()), noise("weights", conv.weights_len()));
        let upstream = noise("upstream", conv.output_len());
        let [of_input, of_weights] = Rig::new().conv_gradients(conv, &input, &weights, &upstream);
        check_gradient(&input, &upstream, &of_input, 1.0, |input| Rig::new().convolve(conv, input, &weights));
        check_gradient(&weights, &upstream, &of_weights, 1.0, |weights| Rig::new().convolve(conv, &input, weights));
        // The map is linear in each operand, so this identity covers the coordinates that were not sampled.
        let dot = |left: &[f32], right: &[f32]| left.iter().zip(right).map(|(&a, &b)| f64::from(a * b)).sum::<f64>();
        let total = dot(&naive_conv(conv, &input, &weights), &upstream);
        for other in [dot(&input, &of_input), dot(&weights, &of_weights)] {
            prop_assert!((other - total).abs() < 2e-5 * ((conv.output_len() * conv.depth()) as f64).sqrt());
        }
    }
}

#[test]
fn neither_threads_nor_vector_width_change_a_bit() {
    for (window, channels, filters) in [
        (Window::same(3, 1), 80, 272),
        (Window::same(3, 2), 48, 100),
        (Window::POINT, 300, 40),
        (Window::POINT, 8, 10),
    ] {
        let conv = Conv {
            batch: 7,
            input: Grid::square(19, channels),
            window,
            filters,
        };
        let (input, weights) = (
            noise("input", conv.input_len()),
            noise("weights", conv.weights_len()),
        );
        let upstream = noise("upstream", conv.output_len());
        let results = |isa, threads| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| {
                    let mut rig = Rig::on(isa);
                    (
                        rig.convolve(conv, &input, &weights),
                        rig.conv_gradients(conv, &input, &weights, &upstream),
                    )
                })
        };
        assert!(
            results(Isa::default(), 1) == results(Isa::default(), 5),
            "threads matter for {conv:?}"
        );
        // A processor without fused multiply-add rounds differently.
        if Isa::default().widths().lanes > 1 {
            assert!(
                results(Isa::default(), 1) == results(Isa::Wide, 2),
                "width matters for {conv:?}"
            );
        }
    }
}

const CHANNELS: usize = 5;

fn normalise(
    rig: &mut Rig,
    [input, affine]: [&[f32]; 2],
    shortcut: Option<&[f32]>,
    relu: bool,
) -> (Normalise, Vec<f32>) {
    let kernel = Normalise {
        input: rig.put(input),
        affine: rig.put(affine),
        running: rig.put(&[1.0; 2 * CHANNELS]),
        saved: rig.room(2 * CHANNELS),
        epsilon: 1e-5,
        shortcut: shortcut.map(|values| rig.put(values)),
        relu,
        output: rig.room(input.len()),
    };
    (kernel.clone(), rig.run(kernel.clone(), kernel.output))
}

#[test]
fn batch_norm_keeps_its_precision_under_a_large_mean() {
    let rows = 3000;
    let input: Vec<f32> = (0..rows * CHANNELS)
        .map(|index| {
            if (index / CHANNELS).is_multiple_of(2) {
                1001.0
            } else {
                999.0
            }
        })
        .collect();
    let mut rig = Rig::new();
    let (kernel, output) = normalise(
        &mut rig,
        [&input, &[[2.0; CHANNELS], [0.5; CHANNELS]].concat()],
        None,
        false,
    );
    assert_close(
        &output[..2 * CHANNELS],
        &[[2.5; CHANNELS], [-1.5; CHANNELS]].concat(),
        1e-5,
    );
    let running = rig.get(kernel.running);
    assert_close(&running[..CHANNELS], &[100.9; CHANNELS], 1e-6);
    assert_close(
        &running[CHANNELS..],
        &[0.9 + 0.1 * 3000.0 / 2999.0; CHANNELS],
        1e-6,
    );
}

#[test]
fn batch_norms_gradients_are_numerically_right() {
    let [input, added, upstream] =
        ["input", "shortcut", "upstream"].map(|name| noise(name, 12 * CHANNELS));
    let affine = noise("affine", 2 * CHANNELS);
    for (shortcut, relu) in [(None, false), (None, true), (Some(&added[..]), true)] {
        let mut rig = Rig::new();
        let (forward, _) = normalise(&mut rig, [&input, &affine], shortcut, relu);
        let gate = match (relu, shortcut) {
            (false, _) => Gate::Open,
            (true, None) => Gate::Recompute,
            (true, Some(_)) => Gate::Output(forward.output),
        };
        let (gradient, affine_gradient) = (rig.put(&upstream), rig.room(affine.len()));
        let kernel = NormaliseGradient {
            input: forward.input,
            gradient,
            gate,
            affine: forward.affine,
            saved: forward.saved,
            affine_gradient,
        };
        let of_input = rig.run(kernel, forward.input);
        let run = |operands: [&[f32]; 2], shortcut: Option<&[f32]>| {
            normalise(&mut Rig::new(), operands, shortcut, relu).1
        };
        check_gradient(&input, &upstream, &of_input, 1e-3, |input| {
            run([input, &affine], shortcut)
        });
        check_gradient(
            &affine,
            &upstream,
            &rig.get(affine_gradient),
            1e-3,
            |affine| run([&input, affine], shortcut),
        );
        if shortcut.is_some() {
            check_gradient(&added, &upstream, &rig.get(gradient), 1e-3, |added| {
                run([&input, &affine], Some(added))
            });
        }
    }
}

#[test]
fn the_pools_gradients_are_numerically_right() {
    let grid = Grid {
        height: 7,
        width: 6,
        channels: 3,
    };
    // Distinct values, so that a small step never changes a winner.
    let input: Vec<f32> = (0..2 * grid.values())
        .map(|index| (index * 101 % 257) as f32 / 16.0 - 12.0)
        .collect();
    for window in [
        Window::same(3, 2),
        Window {
            ceil: true,
            ..Window::valid(3, 2)
        },
        Window {
            ceil: true,
            ..Window::valid(2, 2)
        },
    ] {
        let len = 2 * window.over(grid, 3).values();
        let pool = |rig: &mut Rig, input: &[f32]| {
            let (input, winners, output) = (
                rig.put(input),
                rig.0.keep(Element::Byte, len).unwrap(),
                rig.room(len),
            );
            (
                winners,
                rig.run(
                    MaxPool {
                        grid,
                        window,
                        input,
                        winners: Some(winners),
                        output,
                    },
                    output,
                ),
            )
        };
        let (mut rig, upstream) = (Rig::new(), noise("upstream", len));
        let (winners, gradient, output) = (
            pool(&mut rig, &input).0,
            rig.put(&upstream),
            rig.room(input.len()),
        );
        let analytic = rig.run(
            MaxPoolGradient {
                grid,
                window,
                gradient,
                winners,
                output,
            },
            output,
        );
        check_gradient(&input, &upstream, &analytic, 1.0 / 64.0, |input| {
            pool(&mut Rig::new(), input).1
        });
    }

    let (mut rig, upstream) = (Rig::new(), noise("upstream", 6));
    let (gradient, output) = (rig.put(&upstream), rig.room(input.len()));
    let analytic = rig.run(
        AverageGradient {
            grid,
            gradient,
            output,
        },
        output,
    );
    check_gradient(&input, &upstream, &analytic, 1.0, |input| {
        let (input, output) = (rig.put(input), rig.room(6));
        rig.run(
            Average {
                grid,
                input,
                output,
            },
            output,
        )
    });
}

#[test]
fn the_classifiers_gradients_are_numerically_right() {
    let (classes, rows, width) = (7, 4, 37);
    let (features, weights) = (
        noise("features", rows * width),
        noise("weights", classes * (width + 1)),
    );
    let targets: Vec<f32> = noise("targets", rows * classes)
        .iter()
        .map(|value| value.abs() / 10.0)
        .collect();
    let run = |features: &[f32], weights: &[f32]| {
        let mut rig = Rig::new();
        let [features, weights, targets, loss] =
            [features, weights, &targets, &[0.0]].map(|values| rig.put(values));
        let [logits, gradient, of_features, of_weights] =
            [targets, targets, features, weights].map(|like| rig.room(like.len));
        rig.run(
            Linear {
                classes,
                features,
                weights,
                logits,
            },
            logits,
        );
        let loss = rig.run(
            CrossEntropy {
                classes,
                logits,
                targets,
                loss,
                gradient,
            },
            loss,
        );
        let kernel = LinearGradient {
            classes,
            features,
            weights,
            gradient,
            weight_gradient: of_weights,
            feature_gradient: Some(of_features),
        };
        (loss, rig.run(kernel, of_features), rig.get(of_weights))
    };
    let (_, of_features, of_weights) = run(&features, &weights);
    check_gradient(&features, &[1.0], &of_features, 0.02, |features| {
        run(features, &weights).0
    });
    check_gradient(&weights, &[1.0], &of_weights, 0.02, |weights| {
        run(&features, weights).0
    });
}

#[test]
fn the_kernels_of_branching_blocks_match_their_definitions() {
    let (mut rig, rows) = (Rig::new(), 150);
    let (values, gate) = (noise("values", 5 * rows), noise("gate", 5 * rows));
    let (input, output) = (rig.put(&values), rig.put(&vec![9.0; 4 * rows]));
    let joined: Vec<_> = values
        .chunks(5)
        .flat_map(|row| [9.0, row[3], row[4], 9.0])
        .collect();
    assert_eq!(
        rig.run(
            CopyChannels {
                rows,
                from: 3,
                to: 1,
                count: 2,
                input,
                output
            },
            output
        ),
        joined
    );

    let gated: Vec<_> = values
        .iter()
        .zip(&gate)
        .map(|(value, gate)| value * f32::from(*gate > 0.0))
        .collect();
    let sums: Vec<f32> = (0..5)
        .map(|channel| gated.iter().skip(channel).step_by(5).sum())
        .collect();
    let (factors, output) = (rig.put(&gate), rig.room(5));
    assert_close(
        &rig.run(
            BiasGradient {
                gradient: input,
                gate: Some(factors),
                output,
            },
            output,
        ),
        &sums,
        1e-5,
    );
    assert_eq!(rig.get(input), gated);

    let products: Vec<_> = gated
        .iter()
        .zip(&gate)
        .map(|(value, factor)| value * factor)
        .collect();
    assert_eq!(
        rig.run(
            Multiply {
                factors,
                output: input
            },
            input
        ),
        products
    );
}

#[test]
fn sgd_follows_pytorchs_rule() {
    let mut rig = Rig::new();
    let [parameters, gradients, momenta, rate] =
        [1.0, 0.5, 2.0, 0.1].map(|value| rig.put(&[value]));
    let updated = rig.run(
        Sgd {
            parameters,
            gradients,
            momenta,
            rate,
            momentum: 0.9,
            weight_decay: 0.2,
            active: None,
        },
        parameters,
    );
    assert_close(&[updated[0], rig.get(momenta)[0]], &[0.75, 2.5], 1e-6);
}

#[test]
fn sgd_leaves_an_inactive_part_alone() {
    let mut rig = Rig::new();
    let [parameters, gradients, momenta] = [1.0, 0.5, 2.0].map(|value| rig.put(&[value; 4]));
    let rate = rig.put(&[0.1]);
    let active = Some(rig.put(&[0.0, 1.0]));
    let kernel = Sgd {
        parameters,
        gradients,
        momenta,
        rate,
        momentum: 0.9,
        weight_decay: 0.2,
        active,
    };
    assert_close(&rig.run(kernel, parameters), &[1.0, 1.0, 0.75, 0.75], 1e-6);
    assert_close(&rig.get(momenta), &[2.0, 2.0, 2.5, 2.5], 1e-6);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_product_of_floats_matches_its_definition(
        shape in prop::array::uniform3(prop::sample::select(vec![1_usize, 2, 7, 16, 37, 300])),
        count in 1..4_usize,
        transposed in any::<[bool; 2]>(),
        shared in any::<[bool; 2]>(),
        accumulate in any::<bool>(),
    ) {
        let [rows, depth, columns] = shape;
        let matrices = |side: usize| if shared[side] { 1 } else { count };
        let left = noise("left", matrices(0) * rows * depth);
        let right = noise("right", matrices(1) * depth * columns);
        let before = noise("before", count * rows * columns);
        let mut wanted = if accumulate { before.clone() } else { vec![0.0; before.len()] };
        for (index, sum) in wanted.iter_mut().enumerate() {
            let product = index / (rows * columns);
            let row = index / columns % rows;
            let column = index % columns;
            let left = &left[product % matrices(0) * rows * depth..];
            let right = &right[product % matrices(1) * depth * columns..];
            for term in 0..depth {
                *sum += left[if transposed[0] { term * rows + row } else { row * depth + term }]
                    * right[if transposed[1] { column * depth + term } else { term * columns + column }];
            }
        }
        let mut rig = Rig::new();
        let left = Matrix { span: rig.put(&left), transposed: transposed[0] };
        let right = Matrix { span: rig.put(&right), transposed: transposed[1] };
        let output = rig.put(&before);
        let kernel = Matmul { accumulate, ..Matmul::new(shape, left, right, output) };
        assert_close(&rig.run(kernel, output), &wanted, 1e-4);
    }
}

#[test]
fn adam_w_takes_pytorchs_steps() {
    let mut rig = Rig::new();
    let [parameters, momenta] = [&[1.0, -2.0][..], &[0.0; 4]].map(|values| rig.put(values));
    for (step, gradient) in (1..).zip([[0.5, -0.01], [-1.5, -0.02]]) {
        let (gradients, rate) = (
            rig.put(&gradient),
            rig.put(&[0.1, 1.0 - 0.9_f32.powi(step), 1.0 - 0.999_f32.powi(step)]),
        );
        rig.run(
            AdamW(Sgd {
                parameters,
                gradients,
                momenta,
                rate,
                momentum: 0.9,
                weight_decay: 0.2,
                active: None,
            }),
            parameters,
        );
    }
    // From torch.optim.AdamW(lr=0.1, weight_decay=0.2), after the same two gradients.
    assert_close(&rig.get(parameters), &[0.91182, -1.72628], 1e-5);
}
