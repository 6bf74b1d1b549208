//! The optimisers, against PyTorch's rules.

use super::*;

#[test]
fn sgd_follows_pytorchs_rule() {
    let mut machine = TestMachine::new();
    let parameters = machine.put(&[1.0]);
    let gradients = machine.put(&[0.5]);
    let momenta = machine.put(&[2.0]);
    let rate = machine.put(&[0.1]);
    let kernel = Sgd {
        parameters,
        gradients,
        momenta,
        rate,
        momentum: 0.9,
        weight_decay: 0.2,
        active: None,
    };
    let updated = machine.run(kernel, parameters);
    assert_close(&[updated[0], machine.get(momenta)[0]], &[0.75, 2.5], 1e-6);
}

#[test]
fn sgd_leaves_an_inactive_part_alone() {
    let mut machine = TestMachine::new();
    let parameters = machine.put(&[1.0; 4]);
    let gradients = machine.put(&[0.5; 4]);
    let momenta = machine.put(&[2.0; 4]);
    let rate = machine.put(&[0.1]);
    let active = Some(machine.put(&[0.0, 1.0]));
    let kernel = Sgd {
        parameters,
        gradients,
        momenta,
        rate,
        momentum: 0.9,
        weight_decay: 0.2,
        active,
    };
    assert_close(
        &machine.run(kernel, parameters),
        &[1.0, 1.0, 0.75, 0.75],
        1e-6,
    );
    assert_close(&machine.get(momenta), &[2.0, 2.0, 2.5, 2.5], 1e-6);
}

#[test]
fn adam_w_takes_pytorchs_steps() {
    let mut machine = TestMachine::new();
    let parameters = machine.put(&[1.0, -2.0]);
    let momenta = machine.put(&[0.0; 4]);
    for (step, gradient) in (1..).zip([[0.5, -0.01], [-1.5, -0.02]]) {
        let gradients = machine.put(&gradient);
        let rate = machine.put(&[0.1, 1.0 - 0.9_f32.powi(step), 1.0 - 0.999_f32.powi(step)]);
        let kernel = AdamW(Sgd {
            parameters,
            gradients,
            momenta,
            rate,
            momentum: 0.9,
            weight_decay: 0.2,
            active: None,
        });
        machine.run(kernel, parameters);
    }
    // From torch.optim.AdamW(lr=0.1, weight_decay=0.2), after the same two gradients.
    assert_close(&machine.get(parameters), &[0.91182, -1.72628], 1e-5);
}
