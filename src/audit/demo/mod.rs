//! The demo's workspace: four corpora of drawn faces, each in its own style, and a recipe.

mod drawing;

use std::fmt::Write;
use std::path::Path;

use rayon::prelude::*;

pub use self::drawing::{Style, draw};
use crate::record::emotion::Emotion;
use crate::util::error::{Error, Result};
use crate::util::files;

pub const RECIPE_FILE: &str = "demo.toml";
const PEOPLE: u32 = 120;
const RECIPE: &str = r#"name = "demo"
kind = "recipe"
backbone = "small"
weights = "random"
size = 48
epochs = 6
learning_rate = 0.05
halve_every = 2
batch_size = 32
seeds = 2
"#;
const HEAD: &str = "# Drawn faces, written by `fer-audit demo`.\n";

/// Writes the workspace. A folder that holds other work is refused, and an earlier demo's files are kept.
pub fn write(folder: &Path) -> Result<()> {
    let suite_path = folder.join(crate::record::suite::SUITE_FILE);
    let is_empty = std::fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none());
    if !is_empty
        && !files::read_text(&suite_path, files::SETTINGS_LIMIT)
            .is_ok_and(|suite| suite.starts_with(HEAD))
    {
        return Err(Error::in_file(
            folder,
            "it holds other files; give the demo a new or empty folder",
        ));
    }
    let write_once = |path: &Path, contents: &dyn Fn() -> Vec<u8>| match path.exists() {
        true => Ok(()),
        false => files::publish_with(path, |writer| {
            std::io::Write::write_all(writer, &contents())
        }),
    };
    let mut suite = format!("{HEAD}name = \"drawn-faces\"\nbaseline = \"{RECIPE_FILE}\"\n");
    for Style { name, setting, .. } in Style::ALL {
        let _ = write!(
            suite,
            "\n[[corpus]]\nname = \"{name}\"\nroot = \"data/{name}\"\nlayout = \"pattern\"\n"
        );
        let _ = write!(
            suite,
            "pattern = \"{{subject}}_{{label}}.png\"\nsetting = \"{setting}\"\nframing = \"cropped\"\n"
        );
    }
    write_once(&suite_path, &|| suite.clone().into())?;
    write_once(&folder.join(RECIPE_FILE), &|| RECIPE.into())?;
    let shots: Vec<_> = Style::ALL
        .iter()
        .flat_map(|style| {
            (0..PEOPLE).flat_map(move |person| Emotion::ALL.map(|emotion| (style, person, emotion)))
        })
        .collect();
    shots
        .into_par_iter()
        .try_for_each(|(style, person, emotion)| {
            write_once(
                &folder.join(format!("data/{}/p{person:03}_{emotion}.png", style.name)),
                &|| draw(style, person, emotion).png(),
            )
        })
}
