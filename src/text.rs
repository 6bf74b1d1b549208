//! Wording that messages share, and the one way to the terminal.

use std::fmt::Display;
use std::io::Write;

/// `1 fit`, `2 fits`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `most` items, and how many more there are.
pub fn some(items: &[impl Display], most: usize) -> String {
    let shown = items.iter().take(most).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if items.len() > most { format!("{shown} and {} more", items.len() - most) } else { shown }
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

/// Spells out the characters by which a user's text could drive a terminal or reorder what is shown.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && character != '\n') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A line of progress, a warning or an error. A closed stream is no reason to stop the work.
pub fn note(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", harmless(&message.to_string()));
}

/// A line of a command's result.
pub fn print(message: impl Display) {
    let _ = writeln!(std::io::stdout(), "{}", harmless(&message.to_string()));
}

/// A name that is safe for a file or a corpus.
pub fn slug(name: &str) -> String {
    let words = name.split(|character: char| !character.is_alphanumeric() && !"._".contains(character));
    let joined: String = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").chars().take(40).collect();
    Some(joined.trim_matches(|character: char| !character.is_alphanumeric()))
        .filter(|slug| !slug.is_empty())
        .unwrap_or("unnamed")
        .to_owned()
}
