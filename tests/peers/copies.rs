//! The search for copies, on real pictures and on copies of them that Pillow made.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fer_audit::internals::{Copies, Mode, Store, Suite, lock};

use crate::support::Sandbox;
use crate::{python, real_faces};

const PLANTED: &str = r#"[[corpus]]
name = "planted"
root = "planted"
layout = "folders"
setting = "wild"
framing = "cropped"
"#;

/// The family of each image of the suite, by its corpus and path.
fn families(sandbox: &Sandbox) -> HashMap<String, usize> {
    let suite = Suite::load(&sandbox.path("fer-audit.toml")).unwrap();
    let corpora = lock::open(&suite, Mode::Use).unwrap();
    let copies = Copies::find(&corpora, &Store::open(&sandbox.path("")).unwrap()).unwrap();
    let mut families = HashMap::new();
    for (index, corpus) in corpora.iter().enumerate() {
        for (entry, family) in corpus.entries().iter().zip(copies.families(index)) {
            families.insert(format!("{}/{}", corpus.name(), entry.path), family);
        }
    }
    families
}

#[test]
#[ignore = "needs real faces and Pillow"]
fn planted_copies_are_found_and_other_shots_of_a_sitting_are_not() {
    let sandbox = real_faces("");
    // For each planted file, the image that it copies, and the way that it was altered.
    let planted: HashMap<String, [String; 2]> =
        serde_json::from_value(python(&sandbox, "plant.py", &[])).unwrap();
    sandbox.write("fer-audit.toml", sandbox.read("fer-audit.toml") + PLANTED);
    let families = families(&sandbox);

    let mut ways = BTreeMap::<&str, Vec<bool>>::new();
    for (name, [source, way]) in &planted {
        let is_found = families[name] == families[source];
        ways.entry(way).or_default().push(is_found);
    }
    let mut shares = BTreeMap::new();
    for (way, outcomes) in ways {
        let found = outcomes.iter().filter(|&&is_found| is_found).count();
        println!("{way}: {found} of {}", outcomes.len());
        shares.insert(way, found as f64 / outcomes.len() as f64);
    }
    for (way, share) in shares {
        let least = match way {
            "rescaled, recompressed or mirrored" => 0.97,
            _ if way.starts_with("beyond") => 0.0,
            _ => 0.85,
        };
        assert!(share >= least, "{way}");
    }

    // FER-2013 repeats many photographs in other crops, which cannot be labelled here. The other corpora do not.
    let mut photographs = BTreeMap::<usize, BTreeSet<&str>>::new();
    for (name, &family) in &families {
        let source = planted.get(name).map_or(name, |[source, _]| source);
        photographs.entry(family).or_default().insert(source);
    }
    let (in_fer2013, mixed): (Vec<_>, Vec<_>) = photographs
        .into_values()
        .filter(|sources| sources.len() > 1)
        .partition(|sources| sources.iter().all(|name| name.starts_with("fer2013")));
    println!(
        "FER-2013 has {} families; mixed families: {mixed:?}",
        in_fer2013.len()
    );
    assert!(mixed.len() <= 2);
    let posed = families
        .iter()
        .filter(|(name, _)| name.starts_with("cmu") || name.starts_with("london"));
    let distinct: BTreeSet<_> = posed.clone().map(|(_, family)| family).collect();
    assert_eq!(
        distinct.len(),
        posed.count(),
        "two shots were taken for copies"
    );
}
