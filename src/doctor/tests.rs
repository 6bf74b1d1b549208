use super::*;
use crate::engine::{Conv, Element, Kernel, Preferences, Purpose, Span};

/// The CPU, with candle's old fault: a max pool that passes back a quarter of the gradient.
struct Faulty(Cpu);

impl Backend for Faulty {
    fn allocate(&mut self, buffer: usize, element: Element, len: usize) -> Result<()> {
        self.0.allocate(buffer, element, len)
    }
    fn write(&mut self, span: Span, values: &[f32]) -> Result<()> {
        self.0.write(span, values)
    }
    fn write_bytes(&mut self, span: Span, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        self.0.write_bytes(span, fill)
    }
    fn read(&mut self, span: Span) -> Result<Vec<f32>> {
        self.0.read(span)
    }
    fn filter_len(&self, conv: &Conv, purpose: Purpose) -> usize {
        self.0.filter_len(conv, purpose)
    }
    fn preferences(&self) -> Preferences {
        Preferences { channel_multiple: 8, ..self.0.preferences() }
    }
    fn launch(&mut self, kernel: &Kernel) -> Result<()> {
        self.0.launch(kernel)?;
        let Kernel::MaxPoolGradient(pool) = kernel else { return Ok(()) };
        let quartered: Vec<_> = self.read(pool.output)?.iter().map(|value| value / 4.0).collect();
        self.write(pool.output, &quartered)
    }
}

#[test]
fn a_wrong_kernel_is_named_and_no_other() {
    let checks =
        compare(Backbone::Small, 48, &|| Ok(Box::new(Faulty(Cpu::default()))), &|| Box::<Cpu>::default(), 1e-4);
    let failed: Vec<_> = checks.iter().filter(|check| !check.passed()).map(|check| check.name.as_str()).collect();
    assert_eq!(failed[..2], ["small, MaxPoolGradient", "small, whole step, gradients"]);
    assert!(failed[2..].iter().all(|name| name.contains("whole step")));
}

#[test]
fn the_cpu_passes_every_check() {
    let checks = examine(&Device::Cpu, true);
    assert!(checks.len() > 30);
    checks.iter().for_each(|check| assert!(check.passed(), "{check}"));
}
