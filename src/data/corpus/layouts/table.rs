//! A table with a row for each image.

use super::pattern::Pattern;
use crate::data::corpus::listing::{Item, Listing};
use crate::data::suite::CorpusSpec;
use crate::record::manifest::Split;
use crate::util::error::Result;
use crate::util::table::Table;

pub fn list(spec: &CorpusSpec) -> Result<Listing> {
    let (file, names) = (
        spec.table.as_ref().expect("checked with the suite"),
        &spec.columns,
    );
    let [path, label] = [(&names.path, "path"), (&names.label, "label")]
        .map(|(name, usual)| name.as_deref().unwrap_or(usual));
    let table = Table::read(file, &[path, label])?;
    let optional = |name: &Option<String>, usual: Option<&str>| match name {
        Some(name) => table.need(name).map(Some),
        None => Ok(usual.and_then(|usual| table.column(usual))),
    };
    let (path, label) = (table.need(path)?, table.need(label)?);
    let (subject, video, split) = (
        optional(&names.subject, Some("subject"))?,
        optional(&names.video, None)?,
        optional(&names.split, Some("split"))?,
    );
    let is_attribute = |&column: &usize| {
        ![Some(path), Some(label), subject, video, split].contains(&Some(column))
            && !table.columns[column].is_empty()
    };
    let attributes: Vec<_> = (0..table.columns.len()).filter(is_attribute).collect();
    let split = split.filter(|&column| table.rows.iter().any(|row| !row.cell(column).is_empty()));
    let pattern = Pattern::of(spec)?;

    let mut listing = Listing {
        table: Some(file.clone()),
        ..Listing::new("a table", None)
    };
    let alike = [
        "person",
        "participant",
        "actor",
        "identity",
        "subject_id",
        "subject id",
    ]
    .into_iter()
    .find(|name| table.column(name).is_some());
    if let Some(name) = alike.filter(|_| subject.is_none() && pattern.is_none()) {
        listing.warnings.push(format!(
            "the column `{name}` is only an attribute; if it names people, set `columns.subject = \"{name}\"`"
        ));
    }
    for row in &table.rows {
        let filled = |column: usize| Some(row.cell(column)).filter(|cell| !cell.is_empty());
        let needed = |column: usize| {
            filled(column)
                .ok_or_else(|| table.fault(row, format!("`{}` is empty", table.columns[column])))
        };
        let path = needed(path)?
            .replace('\\', "/")
            .split('/')
            .filter(|&part| part != ".")
            .collect::<Vec<_>>()
            .join("/");
        let Some(class) = spec
            .labels
            .class(needed(label)?)
            .map_err(|cause| table.fault(row, cause))?
        else {
            listing.ledger.other_class += 1;
            continue;
        };
        let mut item = Item {
            row: Some(row.line),
            ..Item::new(path.as_str(), class)
        };
        if let Some(pattern) = &pattern {
            let fields = pattern.fields(&path).ok_or_else(|| {
                table.fault(row, format!("{path} does not match the corpus's `pattern`"))
            })?;
            fields
                .describe(&mut item)
                .map_err(|cause| table.fault(row, cause))?;
        }
        if let Some(text) = split.map(needed).transpose()? {
            item.split =
                Some(Split::parse(text).ok_or_else(|| table.fault(row, unknown_split(text)))?);
        }
        let facts = &mut item.facts;
        facts.person = subject
            .and_then(filled)
            .map(str::to_owned)
            .or(facts.person.take());
        facts.video = video
            .and_then(filled)
            .map(str::to_owned)
            .or(facts.video.take());
        facts
            .attributes
            .extend(attributes.iter().filter_map(|&column| {
                Some((table.columns[column].clone(), filled(column)?.to_owned()))
            }));
        facts.attributes.sort();
        facts
            .attributes
            .dedup_by(|later, earlier| later.0 == earlier.0);
        listing.items.push(item);
    }
    Ok(listing)
}

pub fn unknown_split(text: &str) -> String {
    format!("unknown split `{text}`; use train, validation or test")
}
