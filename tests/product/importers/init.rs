//! Folders that hold no published corpus.

use super::count_people;
use crate::snapshot;
use crate::support::Sandbox;

#[test]
fn init_proposes_layouts_for_a_users_own_folders() {
    let sandbox = Sandbox::new();
    let mut table = "id;picture;feeling\n".to_owned();
    for number in 0..12 {
        for class in ["sad", "smiling"] {
            let in_class_folder = format!("classes/train/{class}/{class}{number}.jpg");
            let named = format!("named/s{number}/left-{class}.png");
            let surname = char::from(b'A' + number);
            let listed_name = format!("Some_{surname}_{}.jpg", class.len());
            let listed = format!("listed/images/{listed_name}");
            sandbox.images([in_class_folder.as_str(), &named, &listed]);
            table += &format!("{number};{listed_name};{class}\n");
        }
    }
    sandbox.write("listed/labels.csv", table);

    sandbox.run("init classes named listed").exits(0);
    snapshot!("init", sandbox.read("fer-audit.toml"));
    sandbox.run("lock").exits(0);
    assert_eq!(count_people(&sandbox.manifest("classes")), 1);
    assert_eq!(count_people(&sandbox.manifest("named")), 12);
    assert_eq!(count_people(&sandbox.manifest("listed")), 12);

    sandbox.run("init named").exits(2).says("never replaced");
    sandbox
        .run("init manifests --suite other.toml")
        .exits(2)
        .says("no known corpus");

    // Files that were taken out of FER-2013 keep its names, but not its layout.
    sandbox.images(["taken/sad/Training_1.jpg", "taken/happy/Training_2.jpg"]);
    sandbox
        .run("init taken --suite taken.toml")
        .exits(0)
        .says("2 images");
    assert!(sandbox.read("taken.toml").contains("layout = \"folders\""));
}
