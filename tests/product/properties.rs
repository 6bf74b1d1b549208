//! What must hold for any suite and any corpus.

use std::collections::{BTreeSet, HashMap};

use fer_audit::data::corpus::lock::{self, Mode};
use fer_audit::data::suite::Suite;
use fer_audit::record::emotion::Emotion;
use fer_audit::record::manifest::{Manifest, Split};
use fer_audit::record::protocol::{Condition, Experiment, Member, Plan};
use fer_audit::record::suite::Setting;
use proptest::prelude::*;

use crate::fixtures::seeded;
use crate::support::Sandbox;

fn locked(sandbox: &Sandbox, rows: &[String]) -> std::sync::Arc<Manifest> {
    sandbox.write(
        "a.csv",
        format!("path,label,subject,clip,split\n{}", rows.concat()),
    );
    lock::open(
        &Suite::load(&sandbox.path("fer-audit.toml")).unwrap(),
        Mode::Update,
    )
    .unwrap()
    .remove(0)
    .manifest
}

fn with_images(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.suite_of("table", "table = \"a.csv\"\ncolumns.video = \"clip\"");
    (0..count).for_each(|number| sandbox.images([format!("a/{number}.png").as_str()]));
    sandbox
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn no_cross_corpus_cell_trains_on_its_target(kinds in prop::collection::vec((any::<bool>(), prop::bool::weighted(0.2)), 1..10), seeds in 1..6_u32) {
        let member = |(number, &(lab, target_only))| Member { name: format!("c{}", number * 7 % 10), setting: if lab { Setting::Lab } else { Setting::Wild }, target_only };
        let members: Vec<_> = (0_usize..).zip(&kinds).map(member).collect();
        let (plan, of) = (Plan::new(&members, &Experiment::ALL, seeds), |name: &String| members.iter().find(|member| member.name == *name).unwrap());
        for cell in &plan.cells {
            prop_assert_eq!(cell.sources.contains(&cell.target), cell.condition == Condition::WithinCorpus);
            prop_assert!(!cell.sources.is_empty() && cell.sources.is_sorted() && cell.sources.iter().all(|name| !of(name).target_only));
            let alike = cell.sources.iter().filter(|name| of(name).setting == of(&cell.target).setting).count();
            match cell.condition {
                Condition::WithinSetting => prop_assert_eq!(alike, cell.sources.len()),
                Condition::CrossSetting => prop_assert_eq!(alike, 0),
                Condition::LeaveOneOut => prop_assert_eq!(cell.sources.len(), members.iter().filter(|member| !member.target_only && member.name != cell.target).count()),
                _ => prop_assert_eq!(cell.sources.len(), 1),
            }
        }
        prop_assert_eq!(plan.fits(), plan.cells.iter().map(|cell| &cell.sources).collect::<BTreeSet<_>>().len() * seeds as usize);
    }

    #[test]
    fn nobody_is_on_two_sides_and_the_order_of_rows_does_not_matter(
        images in prop::collection::vec((0..7_usize, 3..40_u32, prop::option::weighted(0.2, 0..20_u32)), 0..60),
        has_official_test in any::<bool>(),
        seed in any::<u32>(),
    ) {
        // Three people who share no video, so that a split exists.
        let images: Vec<_> = (0..3).map(|person| (0, person, None)).chain(images).collect();
        let mut rows: Vec<_> = images.iter().enumerate().map(|(number, &(class, person, clip))| {
            let split = match (has_official_test, person) { (false, _) => "", (true, 0) => "test", (true, _) => "train" };
            let initial = if number % 2 == 0 { 's' } else { 'S' };
            format!("{number}.png,{},{initial}{person},{},{split}\n", Emotion::ALL[class], clip.map(|clip| clip.to_string()).unwrap_or_default())
        }).collect();
        let sandbox = with_images(rows.len());
        let (manifest, mut sides) = (locked(&sandbox, &rows), HashMap::new());
        for entry in &manifest.entries {
            for name in [&entry.facts.person, &entry.facts.video].into_iter().flatten() {
                prop_assert_eq!(*sides.entry(name.to_lowercase()).or_insert(entry.split), entry.split);
            }
        }
        prop_assert_eq!(sides.values().collect::<BTreeSet<_>>().len(), 3, "no side is empty");
        prop_assert!(!has_official_test || manifest.tests().count() == 1);
        rand::seq::SliceRandom::shuffle(&mut rows[..], &mut fer_audit::util::random::stream("rows", &[seed]));
        prop_assert!(locked(&with_images(rows.len()), &rows).to_bytes() == manifest.to_bytes());
    }

    #[test]
    fn damaged_weights_are_an_error_and_never_a_panic(changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4)) {
        let mut bytes = NUMPY.to_vec();
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        let values = fer_audit::nn::weights::parse(&bytes).map_or(0, |tensors| tensors.values().map(candle_core::Tensor::elem_count).sum());
        prop_assert!(values <= bytes.len());
    }
}

/// `{"w": array([[1, 2], [3, 4]], order="F")}` as Python 2 pickles it in the text protocol.
const NUMPY: &[u8] = b"(dp0\nS'w'\np1\ncnumpy.core.multiarray\n_reconstruct\np2\n(cnumpy\nndarray\np3\n(I0\ntp4\nS'b'\np5\ntp6\nRp7\n(I1\n(I2\nI2\ntp8\ncnumpy\ndtype\np9\n(S'f4'\np10\nI0\nI1\ntp11\nRp12\n(I3\nS'<'\np13\nNNNI-1\nI-1\nI0\ntp14\nbI01\nS'\\x00\\x00\\x80?\\x00\\x00@@\\x00\\x00\\x00@\\x00\\x00\\x80@'\np15\ntp16\nbs.";

#[test]
fn a_python_2_pickle_is_read_in_its_own_order() {
    assert_eq!(
        fer_audit::nn::weights::parse(NUMPY).unwrap()["w"]
            .to_vec2::<f32>()
            .unwrap(),
        [[1.0, 2.0], [3.0, 4.0]]
    );
}

#[test]
fn our_split_is_80_10_10_and_the_papers_ignores_people() {
    let sandbox = with_images(700);
    let rows: Vec<_> = (0..700)
        .map(|number| {
            format!(
                "{number}.png,{},s{},,\n",
                Emotion::ALL[number % 7],
                number / 7
            )
        })
        .collect();
    let people = |manifest: &Manifest| {
        manifest
            .tests()
            .map(|entry| entry.facts.person.clone())
            .collect::<BTreeSet<_>>()
            .len()
    };
    let honest = locked(&sandbox, &rows);
    sandbox.edit(
        "fer-audit.toml",
        "name = \"test\"",
        "name = \"test\"\nsplits = \"paper\"",
    );
    let paper = locked(&sandbox, &rows);
    assert!(people(&honest) == 10 && people(&paper) > 30);
    for (manifest, class) in [&honest, &paper]
        .into_iter()
        .flat_map(|manifest| Emotion::ALL.map(|class| (manifest, class)))
    {
        let count = |split| {
            manifest
                .entries
                .iter()
                .filter(|entry| (entry.split, entry.label) == (split, class))
                .count()
        };
        assert_eq!(
            [Split::Train, Split::Validation, Split::Test].map(count),
            [80, 10, 10]
        );
    }
}
