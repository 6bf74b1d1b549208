//! Each folder of `src/` imports only those below it, and judging imports nothing that produces evidence.

use regex::Regex;

use crate::support::repository;

/// From the top down.
const FOLDERS: [&str; 10] = [
    "cli", "audit", "judge", "produce", "nn", "engine", "data", "cache", "record", "util",
];

fn may_import(folder: &str, other: &str) -> bool {
    let place = |name: &str| FOLDERS.iter().position(|&known| known == name);
    match folder {
        "judge" => ["judge", "record", "util"].contains(&other),
        _ => place(other) >= place(folder),
    }
}

/// The paths in a file that leave its folder in a way that is not allowed. `depth` counts the modules from the
/// crate's root to the file's own.
fn forbidden_paths(folder: &str, depth: usize, text: &str) -> Vec<String> {
    let mut found = Vec::new();
    // A group or a name at the root would hide where an import leads, so each path must begin with a folder.
    for path in Regex::new(r"\bcrate::(\w*)").unwrap().captures_iter(text) {
        if !may_import(folder, &path[1]) {
            found.push(path[0].to_owned());
        }
    }
    // Unit tests lie one module deeper than their file.
    let (code, tests) = text.split_once("mod tests {").unwrap_or((text, ""));
    let climb = Regex::new(r"(super::)+").unwrap();
    for (part, depth) in [(code, depth), (tests, depth + 1)] {
        let to_the_root = climb
            .find_iter(part)
            .filter(|path| path.as_str().matches("super").count() >= depth);
        found.extend(to_the_root.map(|path| path.as_str().to_owned()));
    }
    found
}

/// Each Rust file of the ten folders, as its path from `src/` and its text.
fn sources() -> Vec<(String, String)> {
    let root = repository("src");
    let mut sources = Vec::new();
    for file in walkdir::WalkDir::new(&root).min_depth(2) {
        let path = file.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path
                .strip_prefix(&root)
                .unwrap()
                .to_string_lossy()
                .replace('\\', "/");
            sources.push((name, std::fs::read_to_string(&path).unwrap()));
        }
    }
    assert!(sources.len() > 100);
    sources
}

#[test]
fn imports_point_down_and_the_halves_stay_apart() {
    for (name, text) in sources() {
        let folder = name.split('/').next().unwrap();
        assert!(FOLDERS.contains(&folder), "{name} is in no known folder");
        let depth = name.trim_end_matches("/mod.rs").split('/').count();
        assert_eq!(forbidden_paths(folder, depth, &text), [""; 0], "in {name}");
    }
}

#[test]
fn each_way_round_the_rule_is_seen() {
    for (folder, text) in [
        ("data", "use crate::nn::model;"),
        (
            "judge",
            "let suite = crate::data::suite::Suite::load(path);",
        ),
        ("produce", "use crate::judge::policy::Policy;"),
        ("util", "use crate::{util::text, cli};"),
        ("record", "use crate::Report;"),
        ("cache", "use super::super::data;"),
    ] {
        assert_eq!(forbidden_paths(folder, 2, text).len(), 1, "{text}");
    }
    assert!(forbidden_paths("nn", 2, "use super::model; use crate::engine::Span;").is_empty());
}

#[test]
fn only_the_command_line_prints_or_reads_arguments() {
    let printing =
        Regex::new(r"\b(e?print(ln)?!|dbg!|io::std(out|err)\(|clap::|ProgressBar)").unwrap();
    for (name, text) in sources()
        .iter()
        .filter(|(name, _)| !name.starts_with("cli/"))
    {
        assert_eq!(
            printing.find(text).map(|found| found.as_str()),
            None,
            "in {name}"
        );
    }
}
