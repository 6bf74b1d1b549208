//! Renders a report as Markdown from a template, and that Markdown as one self-contained page.

use std::path::{Path, PathBuf};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, Value};
use minijinja::{Environment, UndefinedBehavior, context};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{Report, published};
use crate::error::{Error, InFile, Result};
use crate::{files, text};

const BUILT_IN: &str = include_str!("../../REPORT_TEMPLATE.md");
const PAGE: &str = include_str!("page.html");

pub struct Template {
    path: PathBuf,
    source: String,
}

impl Template {
    /// The built-in template, or the user's. Its syntax is checked now, before any work is done.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let source = path.map_or(Ok(BUILT_IN.into()), |path| files::read_text(path, files::SETTINGS_LIMIT))?;
        let template = Self { path: path.unwrap_or(Path::new("REPORT_TEMPLATE.md")).to_owned(), source };
        environment().template_from_str(&template.source).in_file(&template.path)?;
        Ok(template)
    }

    /// The Markdown and the HTML.
    pub fn render(&self, report: &Report) -> Result<[String; 2]> {
        let values = context! { report => Serde(report), paper => Serde(published::mean_accuracies()) };
        let markdown =
            environment().render_str(&self.source, values).map_err(|cause| Error::in_file(&self.path, cause))?;
        // Raw HTML is shown as text and images are dropped, so not even a template can run or load anything.
        let events = Parser::new_ext(&markdown, Options::ENABLE_TABLES).filter_map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
            Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image) => None,
            other => Some(other),
        });
        let mut body = String::new();
        pulldown_cmark::html::push_html(&mut body, events);
        let page = PAGE.replace("VERDICT", &report.judgement.verdict.to_string()).replace("BODY", &body);
        Ok([markdown, page])
    }
}

fn environment<'a>() -> Environment<'a> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_formatter(|output, _, value| Ok(output.write_str(&as_text(&value.to_string()))?));
    environment.add_filter("percent", |value: Value| {
        f64::try_from(value).map_or("n/a".into(), |share| format!("{:.1}", 100.0 * share + 1e-9).replace("-0.0", "0.0"))
    });
    environment
}

/// Escapes whatever Markdown would take for markup, so that users' text stays text.
fn as_text(value: &str) -> String {
    let characters: Vec<_> = text::harmless(value).replace('\n', " ").chars().collect();
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let is_word = |index: usize| characters.get(index).is_some_and(|character| character.is_alphanumeric());
        match character {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '_' if is_word(index.wrapping_sub(1)) && is_word(index + 1) => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}
