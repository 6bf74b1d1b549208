//! The paper's analyses, of any table of accuracies. Figures are in the table's own unit.

mod mixed;
pub mod published;
pub mod tables;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::mixed::SizeEffect;
use crate::judge::analysis::mean;
use crate::record::protocol::{Cell, Condition};
use crate::record::suite::Setting;

pub struct CorpusFacts {
    pub name: String,
    pub setting: Setting,
    pub train: usize,
}

#[derive(Serialize)]
pub struct Study {
    pub mean: BTreeMap<Condition, f64>,
    pub cells: BTreeMap<Condition, usize>,
    /// Accuracy by source and then by target, for fits on one corpus.
    pub matrix: BTreeMap<String, BTreeMap<String, f64>>,
    pub targets: Vec<TargetRow>,
    /// The mean over targets of the best single source less the within-corpus result.
    pub best_source_gap: Option<f64>,
    /// The targets for which each source is the best.
    pub best_source_counts: BTreeMap<String, usize>,
    pub settings: Vec<SettingRow>,
    /// Every cell but the within-corpus ones.
    pub sizes: Vec<SizePoint>,
    pub size_effect: Option<SizeEffect>,
}

#[derive(Serialize)]
pub struct TargetRow {
    pub target: String,
    pub mean: BTreeMap<Condition, f64>,
    pub best_source: Option<String>,
    pub best_source_accuracy: Option<f64>,
}

/// The single-source cells from one setting to another.
#[derive(Serialize)]
pub struct SettingRow {
    pub source: Setting,
    pub target: Setting,
    pub cells: usize,
    pub accuracy: f64,
}

#[derive(Serialize)]
pub struct SizePoint {
    pub condition: Condition,
    pub training_images: usize,
    pub accuracy: f64,
}

type Scored = (Cell, f64);

fn by_condition<'a>(cells: impl Iterator<Item = &'a Scored>) -> BTreeMap<Condition, Vec<f64>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    cells.for_each(|(cell, accuracy)| all.entry(cell.condition).or_default().push(*accuracy));
    all
}

fn means<'a>(cells: impl Iterator<Item = &'a Scored>) -> BTreeMap<Condition, f64> {
    by_condition(cells)
        .into_iter()
        .filter_map(|(condition, all)| Some((condition, mean(all)?)))
        .collect()
}

impl Study {
    /// `corpora` has every corpus that a cell names.
    pub fn new(cells: &[Scored], corpora: &[CorpusFacts]) -> Self {
        let facts = |name: &str| {
            corpora
                .iter()
                .find(|corpus| corpus.name == name)
                .expect("checked by the caller")
        };
        let of = |condition| {
            cells
                .iter()
                .filter(move |(cell, _)| cell.condition == condition)
        };
        let mut matrix = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (cell, accuracy) in of(Condition::WithinCorpus).chain(of(Condition::SingleSource)) {
            matrix
                .entry(cell.sources.join("+"))
                .or_default()
                .insert(cell.target.clone(), *accuracy);
        }

        let row = |corpus: &CorpusFacts| {
            let is_here = |(cell, _): &&Scored| cell.target == corpus.name;
            let best = of(Condition::SingleSource)
                .filter(is_here)
                .rev()
                .max_by(|one, other| one.1.total_cmp(&other.1));
            TargetRow {
                target: corpus.name.clone(),
                mean: means(cells.iter().filter(is_here)),
                best_source: best.map(|(cell, _)| cell.sources.join("+")),
                best_source_accuracy: best.map(|(_, accuracy)| *accuracy),
            }
        };
        let targets: Vec<_> = corpora
            .iter()
            .map(row)
            .filter(|row| !row.mean.is_empty())
            .collect();
        let mut best_source_counts = BTreeMap::new();
        for source in targets.iter().filter_map(|row| row.best_source.clone()) {
            *best_source_counts.entry(source).or_default() += 1;
        }
        let gaps = targets.iter().filter_map(|row| {
            Some(row.best_source_accuracy? - row.mean.get(&Condition::WithinCorpus)?)
        });

        let settings = [Setting::Lab, Setting::Wild];
        let between = |[source, target]: [Setting; 2]| {
            let fits = |(cell, _): &&Scored| {
                [&cell.sources[0], &cell.target].map(|name| facts(name).setting) == [source, target]
            };
            let all: Vec<_> = of(Condition::SingleSource)
                .filter(fits)
                .map(|(_, accuracy)| *accuracy)
                .collect();
            Some(SettingRow {
                source,
                target,
                cells: all.len(),
                accuracy: mean(all)?,
            })
        };

        let (mut sizes, mut by_target) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for &(ref cell, accuracy) in cells
            .iter()
            .filter(|(cell, _)| cell.condition != Condition::WithinCorpus)
        {
            let training_images = cell.sources.iter().map(|source| facts(source).train).sum();
            if training_images > 0 {
                sizes.push(SizePoint {
                    condition: cell.condition,
                    training_images,
                    accuracy,
                });
                by_target
                    .entry(&cell.target)
                    .or_default()
                    .push([(training_images as f64).log10(), accuracy]);
            }
        }
        Self {
            mean: means(cells.iter()),
            cells: by_condition(cells.iter())
                .into_iter()
                .map(|(condition, all)| (condition, all.len()))
                .collect(),
            matrix,
            best_source_gap: mean(gaps),
            best_source_counts,
            settings: settings
                .into_iter()
                .flat_map(|source| settings.map(|target| [source, target]))
                .filter_map(between)
                .collect(),
            sizes,
            size_effect: mixed::fit(&Vec::from_iter(by_target.into_values())),
            targets,
        }
    }
}
