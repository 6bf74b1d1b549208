//! The two halves never import each other, and nothing imports what is above it.

use std::collections::HashMap;

use crate::support::repository;

#[test]
fn imports_point_down_and_the_halves_stay_apart() {
    // `lib.rs` lists the modules under a heading for each layer.
    let (library, mut layers, mut layer) = (
        std::fs::read_to_string(repository("src/lib.rs")).unwrap(),
        HashMap::new(),
        "",
    );
    for line in library.lines() {
        layer = line.strip_prefix("// ").unwrap_or(layer);
        layers.extend(
            line.strip_prefix("pub mod ")
                .map(|name| (name.trim_end_matches(';'), layer)),
        );
    }
    let (import, mut seen) = (regex::Regex::new(r"crate::(\{[^}]*\}|\w+)").unwrap(), 0);
    for file in walkdir::WalkDir::new(repository("src"))
        .into_iter()
        .map(Result::unwrap)
        .filter(|file| file.file_type().is_file())
    {
        let module = file
            .path()
            .strip_prefix(repository("src"))
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        let (Some(&own), text) = (
            layers.get(module),
            std::fs::read_to_string(file.path()).unwrap(),
        ) else {
            continue;
        };
        for found in import.captures_iter(&text) {
            for other in found[1]
                .split(|character: char| !character.is_alphanumeric() && character != '_')
                .filter_map(|name| layers.get(name))
            {
                assert!(
                    own == "Wiring." || [own, "Shared."].contains(other),
                    "{}: {own} imports {}",
                    file.path().display(),
                    &found[0]
                );
                seen += 1;
            }
        }
    }
    assert!(seen > 200 && layers["policy"] == "Judging." && layers["train"] == "Producing.");
}
