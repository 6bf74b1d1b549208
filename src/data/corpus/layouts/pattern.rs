//! Labels, people and attributes read from file names.

use regex::{Regex, RegexBuilder};

use super::table::unknown_split;
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{Tree, expression};
use crate::data::suite::CorpusSpec;
use crate::record::manifest::Split;
use crate::util::error::{Error, Result};

pub struct Pattern(Regex);

/// The named parts of one path, in order of name.
pub struct Fields<'a>(Vec<(&'a str, &'a str)>);

impl Pattern {
    /// The corpus's pattern, if it has one: a template, or a regular expression with named groups.
    pub fn of(spec: &CorpusSpec) -> Result<Option<Self>> {
        let Some(text) = &spec.pattern else {
            return Ok(None);
        };
        let source = if text.contains("(?<") || text.contains("(?P<") {
            text.clone()
        } else {
            from_template(text)
        };
        let built = RegexBuilder::new(&source).case_insensitive(true).build();
        built.map(|built| Some(Self(built))).map_err(|cause| {
            Error::Input(format!(
                "corpus `{}`: its `pattern` is not valid: {cause}",
                spec.name
            ))
        })
    }

    pub fn fields<'a>(&'a self, path: &'a str) -> Option<Fields<'a>> {
        let groups = self.0.captures(path)?;
        let mut fields: Vec<_> = self
            .0
            .capture_names()
            .flatten()
            .filter_map(|name| Some((name, groups.name(name)?.as_str())))
            .collect();
        fields.sort_unstable();
        Some(Fields(fields))
    }
}

/// A field holds no `/`, nor the punctuation beside it, so a name can be read in only one way.
fn from_template(template: &str) -> String {
    let (mut source, mut done) = (String::from("(?:^|/)"), 0);
    for hole in expression(r"\{(\w*)\}|\*").captures_iter(template) {
        let place = hole.get_match().range();
        source += &regex::escape(&template[done..place.start]);
        let beside = template[..place.start]
            .chars()
            .next_back()
            .into_iter()
            .chain(template[place.end..].chars().next());
        let stops = regex::escape(
            &beside
                .filter(|character| !character.is_alphanumeric())
                .collect::<String>(),
        );
        source += &match hole.get(1).map(|name| name.as_str()) {
            None => "[^/]*".into(),
            Some("") => format!("[^/{stops}]+"),
            Some(name) => format!("(?<{}>[^/{stops}]+)", name.to_lowercase()),
        };
        done = place.end;
    }
    source + &regex::escape(&template[done..]) + "$"
}

impl Fields<'_> {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|field| field.0 == name)
            .map(|field| field.1)
    }

    /// Gives the item everything but its label.
    pub fn describe(&self, item: &mut Item) -> std::result::Result<(), String> {
        for &(name, value) in &self.0 {
            match name {
                "label" => {}
                "subject" | "person" => item.facts.person = Some(value.to_owned()),
                "video" => item.facts.video = Some(value.to_owned()),
                "split" => {
                    item.split = Some(Split::parse(value).ok_or_else(|| unknown_split(value))?)
                }
                _ => item
                    .facts
                    .attributes
                    .push((name.to_owned(), value.to_owned())),
            }
        }
        Ok(())
    }
}

pub fn list(spec: &CorpusSpec, tree: &Tree) -> Result<Listing> {
    let pattern = Pattern::of(spec)?.expect("checked with the suite");
    let (mut listing, mut unmatched) = (Listing::new("labels in file names", None), Vec::new());
    for path in tree.images() {
        let Some(fields) = pattern.fields(path) else {
            unmatched.push(path);
            continue;
        };
        let label = fields.get("label").ok_or_else(|| {
            tree.fault(
                path,
                "the corpus's `pattern` finds no label; put {label} in it",
            )
        })?;
        match spec
            .labels
            .class(label)
            .map_err(|cause| tree.fault(path, cause))?
        {
            Some(class) => {
                let mut item = Item::new(path, class);
                fields
                    .describe(&mut item)
                    .map_err(|cause| tree.fault(path, cause))?;
                listing.items.push(item);
            }
            None => listing.ledger.other_class += 1,
        }
    }
    listing.strays(&unmatched, "they do not match the `pattern`");
    Ok(listing)
}
