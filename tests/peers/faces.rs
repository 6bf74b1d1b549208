//! Decoding, detection and the search for copies, on real pictures.

use std::collections::HashMap;

use fer_audit::cache::store::Store;
use fer_audit::data::corpus::lock::{self, Mode};
use fer_audit::data::leakage::Copies;
use fer_audit::data::picture::Picture;
use fer_audit::data::suite::Suite;

use crate::support::Sandbox;
use crate::{data, detector, python, real_faces};

#[test]
#[ignore = "needs real faces"]
fn every_odd_file_decodes_to_the_same_picture_or_is_named() {
    let folder = data("faces/odd-images");
    let plain = Picture::decode(&std::fs::read(folder.join("plain.png")).unwrap())
        .unwrap()
        .into_grey();
    let (sandbox, mut table) = (Sandbox::new(), "path,label\n".to_owned());
    for entry in std::fs::read_dir(&folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        table += &format!("{name},neutral\n");
        if !name.starts_with("broken-") {
            let picture = Picture::decode(&std::fs::read(entry.path()).unwrap())
                .unwrap()
                .into_grey();
            let error = picture
                .pixels
                .iter()
                .zip(&plain.pixels)
                .map(|(a, b)| f64::from(a.abs_diff(*b)))
                .sum::<f64>()
                / plain.pixels.len() as f64;
            println!("{name}: {error:.2} grey levels");
            assert!(
                (picture.width, picture.height) == (195, 250) && error < 2.5,
                "{name}"
            );
        }
    }
    sandbox.write("odd.csv", table);
    let corpus = "name = \"odd\"\nlayout = \"table\"\ntable = \"odd.csv\"\nsetting = \"lab\"\nframing = \"cropped\"";
    sandbox.write(
        "fer-audit.toml",
        format!("name = \"odd\"\n[[corpus]]\nroot = {folder:?}\n{corpus}"),
    );
    let ran = sandbox.run("lock").exits(0).says("3 left out");
    ["empty", "page", "truncated"]
        .into_iter()
        .fold(ran, |ran, kind| {
            ran.says(&format!("broken-{kind}.jpg is unreadable"))
        });
}

#[test]
#[ignore = "needs real faces and MTCNN's weights"]
fn detections_agree_with_facenet_pytorch() {
    let sandbox = real_faces(&format!("detector = {:?}", detector()));
    sandbox.edit(
        "fer-audit.toml",
        "facial_expressions.csv\"\nsetting = \"wild\"\nframing = \"cropped\"",
        "facial_expressions.csv\"\nsetting = \"wild\"\nframing = \"scene\"",
    );
    sandbox
        .run("prepare --csv found.csv --sheets")
        .exits(0)
        .says("cmu-faces-misses.png");
    let parse = |text: &str| -> HashMap<String, Vec<f64>> {
        let rows = text
            .lines()
            .skip(1)
            .map(|row| row.split(',').collect::<Vec<_>>());
        rows.map(|row| {
            (
                row[..2].join("/"),
                row[4..]
                    .iter()
                    .filter_map(|cell| cell.parse().ok())
                    .collect(),
            )
        })
        .collect()
    };
    let (found, reference) = (
        sandbox.read("found.csv"),
        std::fs::read_to_string(data("reference/mtcnn.csv")).unwrap(),
    );
    assert_eq!(found.lines().next(), reference.lines().next());
    let (found, reference) = (parse(&found), parse(&reference));
    let agrees = |(path, wanted): &(&String, &Vec<f64>)| {
        // The tables leave out nine of the reference's images, and those count against us.
        found.get(*path).is_some_and(|found| {
            let is_near = |eye: usize| {
                (found[eye] - wanted[eye]).hypot(found[eye + 1] - wanted[eye + 1])
                    <= (0.02 * (wanted[2] - wanted[0])).max(1.0)
            };
            found.len() == wanted.len() && (wanted.is_empty() || (is_near(4) && is_near(6)))
        })
    };
    let agreed = reference.iter().filter(agrees).count();
    println!(
        "{agreed} of {} rows agree, of which {} were tried",
        reference.len(),
        found.len()
    );
    assert!(agreed as f64 >= 0.98 * reference.len() as f64);
}

#[test]
#[ignore = "needs real faces and Pillow"]
fn planted_copies_are_found_and_other_shots_of_a_sitting_are_not() {
    let sandbox = real_faces("");
    // Each planted file's corpus and path, and how it was made.
    let planted: HashMap<String, [String; 2]> =
        serde_json::from_value(python(&sandbox, "plant.py", &[])).unwrap();
    let corpus = "[[corpus]]\nname = \"planted\"\nroot = \"planted\"\nlayout = \"folders\"\nsetting = \"wild\"\nframing = \"cropped\"\n";
    sandbox.write("fer-audit.toml", sandbox.read("fer-audit.toml") + corpus);
    let corpora = lock::open(
        &Suite::load(&sandbox.path("fer-audit.toml")).unwrap(),
        Mode::Use,
    )
    .unwrap();
    let copies = Copies::find(&corpora, &Store::open(&sandbox.path("")).unwrap()).unwrap();
    let mut names = HashMap::<_, Vec<_>>::new();
    for (corpus, entry) in corpora
        .iter()
        .flat_map(|corpus| corpus.entries().iter().map(move |entry| (corpus, entry)))
    {
        names
            .entry(entry.pixels)
            .or_default()
            .push(format!("{}/{}", corpus.name(), entry.path));
    }
    let origin = |name: &String| {
        planted
            .get(name)
            .map_or(name.clone(), |[source, _]| source.clone())
    };
    let (mut missed, mut flagged, mut others) = (planted.clone(), 0, Vec::new());
    for [one, other] in copies
        .near_pairs()
        .map(|pair| pair.map(|pixels| &names[&pixels]))
    {
        flagged += 1;
        match one
            .iter()
            .flat_map(|one| other.iter().map(move |other| (one, other)))
            .find(|(one, other)| origin(one) == origin(other))
        {
            Some((one, other)) => missed.retain(|name, _| name != one && name != other),
            None => others.push([origin(&one[0]), origin(&other[0])]),
        }
    }
    let mut ways = std::collections::BTreeMap::<_, usize>::new();
    missed
        .into_values()
        .for_each(|[source, way]| *ways.entry((source[..3].to_owned(), way)).or_default() += 1);
    println!(
        "of {} planted, missed {ways:?}; {flagged} pairs flagged, of which unplanted: {others:?}",
        planted.len()
    );
    assert!(ways.values().sum::<usize>() * 20 <= planted.len());
    // The posed corpora hold only different shots. FER-2013 has near copies of its own, which cannot be labelled here.
    assert_eq!(
        others
            .iter()
            .filter(|pair| !pair.iter().all(|name| name.starts_with("fer2013")))
            .count(),
        0
    );
}
