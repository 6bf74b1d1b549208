//! Renders a report as Markdown from a template.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, Value};
use minijinja::{Environment, UndefinedBehavior, context};

use super::{Report, html};
use crate::judge::study::published;
use crate::record::emotion::Emotion;
use crate::util::error::{Error, InFile, Result};
use crate::util::{files, text};

const BUILT_IN: &str = include_str!("../../../REPORT_TEMPLATE.md");

pub struct Template {
    path: PathBuf,
    source: String,
}

impl Template {
    /// The built-in template, or the user's. Its syntax is checked now, before any work is done.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let source = path.map_or(Ok(BUILT_IN.into()), |path| {
            files::read_text(path, files::SETTINGS_LIMIT)
        })?;
        let template = Self {
            path: path.unwrap_or(Path::new("REPORT_TEMPLATE.md")).to_owned(),
            source,
        };
        environment()
            .template_from_str(&template.source)
            .in_file(&template.path)?;
        Ok(template)
    }

    /// The Markdown and the HTML.
    pub fn render(&self, report: &Report) -> Result<[String; 2]> {
        let study = &published::studies()["resnet50"];
        let means: BTreeMap<_, _> = study
            .mean
            .iter()
            .map(|(condition, points)| (condition, points / 100.0))
            .collect();
        let published = context! { study => Serde(study), slope => Serde(published::PRINTED_SLOPE), vendors => Serde(published::vendors()) };
        let values = context! { report => Serde(report), paper => Serde(means), published, classes => Serde(Emotion::ALL) };
        let markdown = environment()
            .render_str(&self.source, values)
            .map_err(|cause| Error::in_file(&self.path, cause))?;
        let page = html::page(&markdown, report);
        Ok([markdown, page])
    }
}

fn environment<'a>() -> Environment<'a> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .keep_trailing_newline(true)
        .build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_formatter(|output, _, value| {
        Ok(output.write_str(&text::as_markdown(&value.to_string()))?)
    });
    environment.add_filter("percent", |value: Value| {
        f64::try_from(value).map_or("n/a".into(), text::percent)
    });
    environment
}
