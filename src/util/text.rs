//! Wording that messages share, and escaping.

use std::fmt::Display;

/// `1 fit`, `2 fits`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `most` items, and how many more there are.
pub fn some(items: &[impl Display], most: usize) -> String {
    let shown = items
        .iter()
        .take(most)
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    if items.len() > most {
        format!("{shown} and {} more", items.len() - most)
    } else {
        shown
    }
}

/// A rough length of time.
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..90.0 => format!("{:.0} s", seconds.max(1.0)),
        ..5400.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.1} days", seconds / 86_400.0),
    }
}

pub fn redacted<'a>(words: &str, secrets: impl IntoIterator<Item = &'a String>) -> String {
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    secrets.fold(words.to_owned(), |words, secret| {
        words.replace(secret, "[secret]")
    })
}

/// A rough size.
pub fn size(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}

/// Escapes whatever Markdown would take for markup, so that users' text stays text.
pub fn as_markdown(value: &str) -> String {
    let characters: Vec<_> = harmless(value).replace('\n', " ").chars().collect();
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let is_word = |index: usize| {
            characters
                .get(index)
                .is_some_and(|character| character.is_alphanumeric())
        };
        match character {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '_' if is_word(index.wrapping_sub(1)) && is_word(index + 1) => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => {
                escaped.extend(['\\', character])
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Text for HTML or XML, in an element or in an attribute.
pub fn as_html(value: &str) -> String {
    minijinja::HtmlEscape(&harmless(value)).to_string()
}

/// A fraction as points, to one decimal.
pub fn percent(share: f64) -> String {
    let points = format!("{:.1}", 100.0 * share + 1e-9);
    if points == "-0.0" {
        "0.0".into()
    } else {
        points
    }
}

/// Rows as a table with aligned columns, which is also Markdown. The first row is its head.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| as_markdown(cell)).collect())
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or_default()
            .max(3)
    };
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .fold("|".to_owned(), |line, (cell, &width)| {
                format!("{line} {cell:width$} |")
            })
    };
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    [&rows[0], &rule]
        .into_iter()
        .chain(&rows[1..])
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn is_harmful(character: char) -> bool {
    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || (character.is_control() && character != '\n')
}

/// Spells out the characters by which a user's text could drive a terminal or reorder what is shown.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_harmful(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A name that is safe for a file or a corpus.
pub fn slug(name: &str) -> String {
    let words =
        name.split(|character: char| !character.is_alphanumeric() && !"._".contains(character));
    let joined: String = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-")
        .chars()
        .take(40)
        .collect();
    Some(joined.trim_matches(|character: char| !character.is_alphanumeric()))
        .filter(|slug| !slug.is_empty())
        .unwrap_or("unnamed")
        .to_owned()
}
