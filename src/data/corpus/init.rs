//! Works out what folders hold, and drafts a suite for them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::layouts;
use super::listing::Listing;
use super::tree::{Tree, expression, file_name};
use crate::data::picture::{self, Picture};
use crate::data::suite::{Columns, CorpusSpec, Layout, Role};
use crate::record::emotion::Emotion;
use crate::record::labels::Labels;
use crate::record::manifest::Split;
use crate::record::suite::{Framing, Setting};
use crate::util::error::{Error, InFile, Result};
use crate::util::events;
use crate::util::table::Table;
use crate::util::{files, text};

const PREAMBLE: &str = r#"
# The recipe whose within-corpus results every candidate is compared with. Without one, no audit can pass.
# baseline = "baseline.toml"

# MTCNN's weights, which corpora with `framing = "scene"` need. Get them with:
#   pip download --no-deps facenet-pytorch==2.6.0
# detector = "facenet_pytorch-2.6.0-py3-none-any.whl"
"#;

/// The text of a suite to be saved in `workspace`. What was found goes to standard error.
pub fn draft(folders: &[PathBuf], workspace: &Path) -> Result<String> {
    let workspace = workspace.canonicalize().in_file(workspace)?;
    let mut suite = format!("name = {}\n{PREAMBLE}", quoted(&plain_name(&workspace)));
    let mut names = BTreeSet::new();
    for folder in folders {
        let tree = Tree::walk(&std::path::absolute(folder).in_file(folder)?)?;
        let listed =
            |spec: CorpusSpec| layouts::list_in(&spec, &tree).map(|listing| (spec, listing));
        let known = layouts::recognise(&tree)
            .map(|(layout, setting)| {
                listed(CorpusSpec {
                    name: word(&layout),
                    setting,
                    ..blank(&tree, layout)
                })
            })
            .transpose()?
            // Files that were taken out of a release keep its names, but not its layout.
            .filter(|(_, listing)| !listing.items.is_empty());
        let guessed = known.is_none();
        let (mut spec, listing) = match known {
            Some(known) => known,
            None => listed(from_table(&tree).or_else(|| from_names(&tree)).ok_or_else(|| {
                Error::in_file(folder, "no known corpus, and no labels in its tables, folders or file names; list its images in a table with `path` and `label`")
            })?)?,
        };
        if guessed || matches!(spec.layout, Layout::Fer2013 | Layout::Ferplus) {
            spec.framing = guess_framing(&spec, &listing);
        }
        let stem = spec.name.clone();
        for number in 2.. {
            if names.insert(spec.name.to_lowercase()) {
                break;
            }
            spec.name = format!("{stem}-{number}");
        }
        let people = listing
            .items
            .iter()
            .filter_map(|item| item.facts.person.as_ref())
            .collect::<BTreeSet<_>>()
            .len();
        let people = if people == 0 {
            "people unknown".into()
        } else {
            format!("{people} people")
        };
        let found = format!(
            "{}: {}, {people}",
            listing.release,
            text::count(listing.items.len(), "image")
        );
        events::note(format_args!("{}: {found}", folder.display()));
        suite += &describe(&spec, &found, guessed, &workspace);
    }
    Ok(suite)
}

fn describe(spec: &CorpusSpec, found: &str, guessed: bool, workspace: &Path) -> String {
    let near = |path: &Path| {
        let relative = path
            .strip_prefix(workspace)
            .unwrap_or(path)
            .to_string_lossy();
        quoted(if relative.is_empty() { "." } else { &relative })
    };
    let check = |hint: &str| {
        if guessed {
            format!("  # a guess: {hint}")
        } else {
            String::new()
        }
    };
    let mut lines = vec![
        ("name", quoted(&spec.name)),
        ("root", near(&spec.root)),
        ("layout", quoted(&word(&spec.layout))),
    ];
    lines.extend(spec.table.iter().map(|table| ("table", near(table))));
    let named = [
        ("columns.path", &spec.columns.path),
        ("columns.label", &spec.columns.label),
    ];
    lines.extend(
        named
            .into_iter()
            .filter_map(|(key, name)| Some((key, quoted(name.as_ref()?)))),
    );
    lines.extend(spec.pattern.iter().map(|pattern| {
        (
            "pattern",
            quoted(pattern) + &check("the subject must be the person pictured"),
        )
    }));
    if !spec.labels.0.is_empty() {
        lines.push((
            "labels",
            toml::Value::from(BTreeMap::from(spec.labels.clone())).to_string()
                + &check("check each"),
        ));
    }
    lines.push((
        "setting",
        quoted(&word(&spec.setting)) + &check("\"lab\" if posed, else \"wild\""),
    ));
    lines.push((
        "framing",
        quoted(&word(&spec.framing))
            + &check("\"cropped\" if each image is just a face, else \"scene\""),
    ));
    lines.into_iter().fold(
        format!("\n# {found}\n[[corpus]]\n"),
        |mut text, (key, value)| {
            let _ = writeln!(text, "{key} = {value}");
            text
        },
    )
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// An enum's name as a suite spells it.
fn word(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|value| value.as_str().map(str::to_owned))
        .unwrap_or_default()
}

fn plain_name(folder: &Path) -> String {
    text::slug(&folder.file_name().unwrap_or_default().to_string_lossy())
}

fn blank(tree: &Tree, layout: Layout) -> CorpusSpec {
    CorpusSpec {
        name: plain_name(&tree.root),
        root: tree.root.clone(),
        layout,
        setting: Setting::Wild,
        framing: Framing::Scene,
        table: None,
        pattern: None,
        columns: Columns::default(),
        labels: Labels::default(),
        split: Role::Auto,
        upload: false,
        sealed: false,
        licence: None,
    }
}

/// A word's class, also where only a person should confirm it.
fn likely_class(word: &str) -> Option<Emotion> {
    let mut classes = word.split(['_', '-', ' ']).filter_map(|part| {
        Emotion::parse(part).or(["smile", "smiling"]
            .contains(&part.to_lowercase().as_str())
            .then_some(Emotion::Happiness))
    });
    classes.next().filter(|_| classes.next().is_none())
}

/// The map that these labels need, if most of them name a class and they are not all one.
fn likely_labels<'a>(words: impl Iterator<Item = &'a str> + Clone) -> Option<Labels> {
    let classes: Vec<_> = words.clone().filter_map(likely_class).collect();
    let unknown = words
        .clone()
        .filter(|word| Labels::default().class(word).is_err());
    let labels = Labels(
        unknown
            .map(|word| (word.to_lowercase(), likely_class(word)))
            .collect(),
    );
    (2 * classes.len() > words.count()
        && classes.iter().any(|&class| class != classes[0])
        && labels.0.len() <= 30)
        .then_some(labels)
}

/// The longest table that has a column of this folder's images and a column of labels.
fn from_table(tree: &Tree) -> Option<CorpusSpec> {
    let images: HashMap<_, _> = tree.images().map(|path| (file_name(path), path)).collect();
    let propose = |file: &str| {
        let is_header = |names: &[String]| names.iter().filter(|name| !name.is_empty()).count() > 1;
        let table = Table::read_by(&tree.root.join(file), "a header", is_header).ok()?;
        let cells = |column: usize| table.rows.iter().map(move |row| row.cell(column));
        // Where a row's path is the end of a real one, what comes before it is the root.
        let prefix = |cell: &str| images.get(file_name(cell))?.strip_suffix(cell);
        let (path, prefix) = (0..table.columns.len())
            .find_map(|column| Some((column, cells(column).take(20).find_map(prefix)?)))?;
        let (label, labels) = (0..table.columns.len())
            .filter(|&column| column != path)
            .find_map(|column| Some((column, likely_labels(cells(column))?)))?;
        let numbered = expression(r"^(.*\D)_\d+\.\w+$");
        let people: Option<BTreeSet<_>> = cells(path)
            .map(|cell| Some(numbered.captures(file_name(cell))?.get(1)?.as_str()))
            .collect();
        let names_people = table.column("subject").is_none()
            && people.is_some_and(|people| (10..table.rows.len()).contains(&people.len()));
        let spec = CorpusSpec {
            root: tree.root.join(prefix.trim_end_matches('/')),
            table: Some(table.path.clone()),
            columns: Columns {
                path: Some(table.columns[path].clone()),
                label: Some(table.columns[label].clone()),
                ..Columns::default()
            },
            pattern: names_people.then(|| r"(?<subject>[^/]+)_\d+\.\w+$".into()),
            labels,
            ..blank(tree, Layout::Table)
        };
        (!images.contains_key(table.columns[path].as_str())
            && likely_class(&table.columns[label]).is_none())
        .then_some((table.rows.len(), spec))
    };
    tree.named(r"\.(?:csv|tsv|xlsx)$")
        .take(20)
        .filter_map(propose)
        .max_by_key(|(rows, _)| *rows)
        .map(|(_, spec)| spec)
}

/// Class folders, or a pattern if the commonest shape of path also holds a label and perhaps a person.
fn from_names(tree: &Tree) -> Option<CorpusSpec> {
    const SEPARATORS: [char; 4] = ['/', '_', '-', '.'];
    let class_folder = |path| {
        str::split(path, '/')
            .take(str::matches(path, '/').count())
            .find(|folder| Split::parse(folder).is_none())
    };
    let class_folders: Vec<_> = tree.images().filter_map(class_folder).collect();
    let folders = likely_labels(class_folders.iter().copied()).map(|labels| CorpusSpec {
        labels,
        ..blank(tree, Layout::Folders)
    });

    let mut shapes = BTreeMap::<String, Vec<Vec<&str>>>::new();
    for path in tree.images() {
        shapes
            .entry(path.matches(SEPARATORS).collect())
            .or_default()
            .push(path.split(SEPARATORS).collect());
    }
    let (shape, paths) = shapes.iter().max_by_key(|(_, paths)| paths.len())?;
    let values = |field: usize| paths.iter().map(move |fields| fields[field]);
    let distinct = |field: usize| values(field).collect::<BTreeSet<_>>().len();
    let Some((label, labels)) =
        (0..shape.len()).find_map(|field| Some((field, likely_labels(values(field))?)))
    else {
        return folders;
    };
    // A person shows several expressions, and there are more people than of anything else that repeats.
    let shows_several = |field: usize| {
        values(field)
            .zip(values(label))
            .collect::<BTreeSet<_>>()
            .len()
            >= 2 * distinct(field)
    };
    let subject = (0..shape.len())
        .rev()
        .filter(|&field| distinct(field) >= 5 && shows_several(field))
        .max_by_key(|&field| distinct(field));
    if folders.is_some() && (subject.is_none() || paths.len() < class_folders.len()) {
        return folders;
    }
    let part = |field: usize| match field {
        _ if field == label => "{label}",
        _ if Some(field) == subject => "{subject}",
        _ if distinct(field) == 1 => paths[0][field],
        _ if values(field).all(|value| Split::parse(value).is_some()) => "{split}",
        _ => "{}",
    };
    let pattern = (0..=shape.len())
        .map(|field| {
            format!(
                "{}{}",
                part(field),
                shape.get(field..=field).unwrap_or_default()
            )
        })
        .collect();
    let setting = if subject.is_some() {
        Setting::Lab
    } else {
        Setting::Wild
    };
    Some(CorpusSpec {
        pattern: Some(pattern),
        labels,
        setting,
        ..blank(tree, Layout::Pattern)
    })
}

/// Crops are small, or square and of modest size.
fn guess_framing(spec: &CorpusSpec, listing: &Listing) -> Framing {
    let sample = listing
        .items
        .iter()
        .step_by(listing.items.len() / 24 + 1)
        .filter_map(|item| {
            let bytes = item
                .inline
                .clone()
                .or_else(|| files::read(&spec.root.join(&item.path), picture::BYTE_LIMIT).ok())?;
            let Picture { width, height, .. } = Picture::decode(&bytes).ok()?;
            Some(
                if width.min(height) < 112 || (width == height && width <= 400) {
                    1
                } else {
                    -1
                },
            )
        });
    if sample.sum::<i32>() > 0 {
        Framing::Cropped
    } else {
        Framing::Scene
    }
}
