//! The gradients of max pooling and of the global average.

use super::*;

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
        let pool = |machine: &mut TestMachine, input: &[f32]| {
            let input = machine.put(input);
            let winners = machine.0.keep(Element::Byte, len).unwrap();
            let output = machine.nans(len);
            let kernel = MaxPool {
                grid,
                window,
                input,
                winners: Some(winners),
                output,
            };
            (winners, machine.run(kernel, output))
        };
        let mut machine = TestMachine::new();
        let upstream = noise("upstream", len);
        let (winners, _) = pool(&mut machine, &input);
        let gradient = machine.put(&upstream);
        let output = machine.nans(input.len());
        let kernel = MaxPoolGradient {
            grid,
            window,
            gradient,
            winners,
            output,
        };
        let analytic = machine.run(kernel, output);
        check_gradient(&input, &upstream, &analytic, 1.0 / 64.0, |input| {
            pool(&mut TestMachine::new(), input).1
        });
    }

    let mut machine = TestMachine::new();
    let upstream = noise("upstream", 6);
    let gradient = machine.put(&upstream);
    let output = machine.nans(input.len());
    let kernel = AverageGradient {
        grid,
        gradient,
        output,
    };
    let analytic = machine.run(kernel, output);
    check_gradient(&input, &upstream, &analytic, 1.0, |input| {
        let input = machine.put(input);
        let output = machine.nans(6);
        let kernel = Average {
            grid,
            input,
            output,
        };
        machine.run(kernel, output)
    });
}
