//! Criterion benches of the parts that an audit spends its time in: `cargo bench`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fer_audit::analysis::interval::{Difference, Estimate};
use fer_audit::demo::{Style, draw};
use fer_audit::emotion::{CLASSES, Emotion};
use fer_audit::engine::cpu::Cpu;
use fer_audit::model::{Backbone, Input, Network, Optimiser, Rule, State};
use fer_audit::picture::Picture;

fn networks(criterion: &mut Criterion) {
    const BATCH: usize = 32;
    let mut group = criterion.benchmark_group("network");
    group.sample_size(10).throughput(Throughput::Elements(BATCH as u64));
    for (backbone, side) in [(Backbone::Small, 48), (Backbone::Resnet18, 64), (Backbone::Resnet50, 64)] {
        let (architecture, face) =
            (backbone.architecture(side), draw(&Style::ALL[2], 0, Emotion::Fear).resized(side, side));
        let mut network =
            Network::new(&architecture, Box::<Cpu>::default(), &State::random(&architecture, 0), BATCH).unwrap();
        network.start_learning(Optimiser { rule: Rule::Sgd, momentum: 0.9, weight_decay: 0.0 }, None).unwrap();
        let (input, targets) = (Input::Faces(vec![(&face.pixels, false); BATCH]), [0.01; BATCH * CLASSES]);
        group.bench_function(format!("train {backbone:?}"), |bencher| {
            bencher.iter(|| network.step(&input, &targets).unwrap())
        });
        group.bench_function(format!("infer {backbone:?}"), |bencher| bencher.iter(|| network.logits(&input).unwrap()));
    }
}

fn pictures(criterion: &mut Criterion) {
    let png = draw(&Style::ALL[2], 0, Emotion::Fear).resized(640, 480).png();
    criterion.bench_function("decode and hash 640 x 480", |bencher| {
        bencher.iter(|| Picture::decode(black_box(&png)).unwrap().digest())
    });
}

fn intervals(criterion: &mut Criterion) {
    let [first, second] =
        [3, 5].map(|period| (0..140_000).map(|image| f64::from(image % period > 0)).collect::<Vec<_>>());
    let clusters: Vec<_> = (0..first.len()).map(|image| image / 7).collect();
    criterion.bench_function("gap over 20,000 people", |bencher| {
        bencher.iter(|| Difference::new(&first, &second, black_box(&clusters)).interval(0.05))
    });
}

criterion_group!(benches, networks, pictures, intervals);
criterion_main!(benches);
