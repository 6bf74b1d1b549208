//! What must hold for any suite and any corpus.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fer_audit::internals::{
    Cell, Condition, Emotion, Experiment, Manifest, Member, Mode, Plan, Setting, Split, Suite,
    lock, random, weights,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use rand::seq::SliceRandom;

use crate::fixtures::seeded;
use crate::support::Sandbox;

/// Locks the corpus with these rows as its table, and gives its manifest.
fn locked(sandbox: &Sandbox, rows: &[String]) -> Arc<Manifest> {
    let table = format!("path,label,subject,clip,split\n{}", rows.concat());
    sandbox.write("a.csv", table);
    let suite = Suite::load(&sandbox.path("fer-audit.toml")).unwrap();
    let mut corpora = lock::open(&suite, Mode::Update).unwrap();
    corpora.remove(0).manifest
}

/// A suite of one corpus, whose images are named `0.png` and up.
fn with_images(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.suite_of("table", "table = \"a.csv\"\ncolumns.video = \"clip\"");
    for number in 0..count {
        sandbox.images([format!("a/{number}.png").as_str()]);
    }
    sandbox
}

/// From one to nine corpora, whose names are not in sorted order.
fn any_members() -> impl Strategy<Value = Vec<Member>> {
    let kind = (any::<bool>(), prop::bool::weighted(0.2));
    vec(kind, 1..10).prop_map(|kinds| {
        let mut members = Vec::new();
        for (number, (is_lab, target_only)) in kinds.into_iter().enumerate() {
            members.push(Member {
                name: format!("c{}", number * 7 % 10),
                setting: if is_lab { Setting::Lab } else { Setting::Wild },
                target_only,
            });
        }
        members
    })
}

fn check_cell(cell: &Cell, members: &[Member]) {
    let member = |name: &String| members.iter().find(|member| member.name == *name).unwrap();
    let sources = &cell.sources;
    assert_eq!(
        sources.contains(&cell.target),
        cell.condition == Condition::WithinCorpus
    );
    assert!(!sources.is_empty());
    assert!(sources.is_sorted());
    assert!(sources.iter().all(|name| !member(name).target_only));

    let setting = member(&cell.target).setting;
    let alike = sources
        .iter()
        .filter(|name| member(name).setting == setting);
    let others = members
        .iter()
        .filter(|member| !member.target_only && member.name != cell.target);
    match cell.condition {
        Condition::WithinSetting => assert_eq!(alike.count(), sources.len()),
        Condition::CrossSetting => assert_eq!(alike.count(), 0),
        Condition::LeaveOneOut => assert_eq!(sources.len(), others.count()),
        _ => assert_eq!(sources.len(), 1),
    }
}

#[derive(Debug)]
struct Image {
    class: Emotion,
    person: u32,
    clip: Option<u32>,
}

impl Image {
    /// Its row in the table. A person's name is written in either letter case.
    fn row(&self, number: usize, has_official_test: bool) -> String {
        let split = if !has_official_test {
            ""
        } else if self.person == 0 {
            "test"
        } else {
            "train"
        };
        let initial = if number.is_multiple_of(2) { 's' } else { 'S' };
        let clip = self.clip.map(|clip| clip.to_string()).unwrap_or_default();
        format!(
            "{number}.png,{},{initial}{},{clip},{split}\n",
            self.class, self.person
        )
    }
}

/// Some images. The first three are of people who share no video, so that a split exists.
fn any_images() -> impl Strategy<Value = Vec<Image>> {
    let clip = prop::option::weighted(0.2, 0..20_u32);
    vec((0..7_usize, 3..40_u32, clip), 0..60).prop_map(|drawn| {
        let first_three = (0..3).map(|person| (0, person, None));
        first_three
            .chain(drawn)
            .map(|(class, person, clip)| Image {
                class: Emotion::ALL[class],
                person,
                clip,
            })
            .collect()
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn no_cross_corpus_cell_trains_on_its_target(members in any_members(), seeds in 1..6_u32) {
        let plan = Plan::new(&members, &Experiment::ALL, seeds);
        for cell in &plan.cells {
            check_cell(cell, &members);
        }
        let source_sets: BTreeSet<_> = plan.cells.iter().map(|cell| &cell.sources).collect();
        prop_assert_eq!(plan.fits(), source_sets.len() * seeds as usize);
    }

    #[test]
    fn nobody_is_in_two_splits_and_the_order_of_rows_does_not_matter(
        images in any_images(),
        has_official_test in any::<bool>(),
        seed in any::<u32>(),
    ) {
        let mut rows = Vec::new();
        for (number, image) in images.iter().enumerate() {
            rows.push(image.row(number, has_official_test));
        }
        let sandbox = with_images(rows.len());
        let manifest = locked(&sandbox, &rows);
        let mut splits = HashMap::new();
        for entry in &manifest.entries {
            for name in [&entry.facts.person, &entry.facts.video].into_iter().flatten() {
                let first_split = *splits.entry(name.to_lowercase()).or_insert(entry.split);
                prop_assert_eq!(first_split, entry.split);
            }
        }
        prop_assert_eq!(splits.values().collect::<BTreeSet<_>>().len(), 3, "no split is empty");
        prop_assert!(!has_official_test || manifest.tests().count() == 1);

        rows.shuffle(&mut random::stream("rows", &[seed]));
        let shuffled = locked(&with_images(rows.len()), &rows);
        prop_assert!(shuffled.to_bytes() == manifest.to_bytes());
    }

    #[test]
    fn damaged_weights_are_an_error_and_never_a_panic(
        changes in vec((any::<Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = NUMPY.to_vec();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(tensors) = weights::parse(&bytes) {
            let values: usize = tensors.values().map(|tensor| tensor.elem_count()).sum();
            prop_assert!(values <= bytes.len());
        }
    }
}

/// `{"w": array([[1, 2], [3, 4]], order="F")}` as Python 2 pickles it in the text protocol.
const NUMPY: &[u8] = b"(dp0\nS'w'\np1\ncnumpy.core.multiarray\n_reconstruct\np2\n(cnumpy\nndarray\np3\n(I0\ntp4\nS'b'\np5\ntp6\nRp7\n(I1\n(I2\nI2\ntp8\ncnumpy\ndtype\np9\n(S'f4'\np10\nI0\nI1\ntp11\nRp12\n(I3\nS'<'\np13\nNNNI-1\nI-1\nI0\ntp14\nbI01\nS'\\x00\\x00\\x80?\\x00\\x00@@\\x00\\x00\\x00@\\x00\\x00\\x80@'\np15\ntp16\nbs.";

#[test]
fn a_python_2_pickle_is_read_in_its_own_order() {
    let tensors = weights::parse(NUMPY).unwrap();
    let values = tensors["w"].to_vec2::<f32>().unwrap();
    assert_eq!(values, [[1.0, 2.0], [3.0, 4.0]]);
}

fn count_test_people(manifest: &Manifest) -> usize {
    let people: BTreeSet<_> = manifest.tests().map(|entry| &entry.facts.person).collect();
    people.len()
}

/// The numbers of a class's training, validation and test images.
fn split_sizes(manifest: &Manifest, class: Emotion) -> [usize; 3] {
    let entries = manifest.entries.iter().filter(|entry| entry.label == class);
    [Split::Train, Split::Validation, Split::Test]
        .map(|split| entries.clone().filter(|entry| entry.split == split).count())
}

#[test]
fn our_split_is_80_10_10_and_the_papers_ignores_people() {
    let sandbox = with_images(700);
    let mut rows = Vec::new();
    for number in 0..700 {
        let class = Emotion::ALL[number % 7];
        let person = number / 7;
        rows.push(format!("{number}.png,{class},s{person},,\n"));
    }
    let honest = locked(&sandbox, &rows);
    sandbox.edit(
        "fer-audit.toml",
        "name = \"test\"",
        "name = \"test\"\nsplits = \"paper\"",
    );
    let paper = locked(&sandbox, &rows);
    assert_eq!(count_test_people(&honest), 10);
    assert!(count_test_people(&paper) > 30);
    for class in Emotion::ALL {
        assert_eq!(split_sizes(&honest, class), [80, 10, 10]);
        assert_eq!(split_sizes(&paper, class), [80, 10, 10]);
    }
}
