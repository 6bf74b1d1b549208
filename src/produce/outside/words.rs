//! Finds the label in a reply that is made of words, such as a chat model's.
//!
//! A wrong reading would be scored, while a reply that is left unread only counts towards a stop. So where the words
//! leave any doubt, the reply is malformed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::replies::{MAX_TEXT_BYTES, cut_short, declined, reported_fault};
use super::wording::{self, patterns};
use crate::record::emotion::Emotion;
use crate::record::evidence::Reply;
use crate::record::labels::Labels;

/// The label by which a reply says that there is no face.
pub const NO_FACE: &str = "no_face";
/// A user's shorter label, such as `0` or `a`, counts only as a whole reply.
const MIN_LETTERS_IN_SENTENCE: usize = 3;

patterns! {
    /// All up to the end of a model's reasoning.
    REASONING = r"(?s)^.*</(think|thinking|thought|reasoning)>";
    STARTS_REASONING = r"<(think|thinking|thought|reasoning)>";
    /// Nothing, or only the punctuation of JSON and Markdown.
    NOTHING = r#"^(```json)?[\s{}\[\]"'`.]*$"#;
    /// The field of a JSON object that holds the answer.
    JSON_ANSWER = r#""(?:label|answer)"\s*:\s*(?:"([^"]*)"|null)"#;
    /// A field of a JSON object that holds an error.
    JSON_ERROR = r#""error"\s*:\s*("[^"]|true|\{\s*")"#;
    /// Uses of a label, or of a denial, that say nothing of the face.
    IDIOM = r"\b(i'm afraid|i am afraid|i fear|(happy|sad|surprised) to (help|assist|say|describe)|neutral(-\w+)? (\w+ )?(background|backdrop|lighting|colou?r|tone|setting)|no doubt|without (a )?doubt)";
    SAYS_NO_FACE = r"\b(no[ _-]((human|visible|clear|discernible) )*faces?|(not|cannot|\w+n't|unable to) (see|find|detect|contain|show) (a|any) ((human|visible|clear) )*faces?)\b";
    /// The model got no picture, which is a fault of the set-up and no refusal.
    SAYS_NO_IMAGE = r"\b(no (image|picture|photo)|text-(based|only)|(not|cannot|\w+n't|unable to|not able to|ability to) (see|view|access|open|process|receive) (the |an |any |this |your )?(image|picture|photo))";
    /// The model takes back what it has said.
    CORRECTS = r"\b(wait|actually|correction|on second thoughts?|on reflection)\b";
    WORD = r"\w+";
    SENTENCE_END = r"[.!?\n]";
    CLAUSE_END = r"[.!?\n,;()—–]|\s-+\s|\b(but|however|so|because|while|although|though|therefore|and (the|it|he|she|they|i))\b";
    /// Earlier in a clause, this denies a label or only supposes it.
    DENIES = r"\b(not|no|never|none|neither|nor|non|cannot|unable|without|hardly|than|less|instead of|unlike|far from|lacks?|lacking|absence|except|rules? out|ruled out|opposite|whether|if|such as|nicht|keine?|pas|niet|não)\b|n't\b";
    /// Straight after a label, this denies it or only asks about it.
    DENIED_AFTER = r"^[*_`\x22']*(\?|[\s:=-]+(\w+ )?((is|are|seems|appears|can be|does|can)( \w+)? )?(absent|unlikely|ruled out|excluded)\b|\s(\w+ )?(is|are|was|seems|appears|does|can)( not|n't|not)\b|\s*[:=-]\s*(no|none|false|not)\b)";
    /// All that lies between two labels of one list.
    JOINS = r"^[\s*_`\x22']*(,|/|,?\s*(or|nor|and))[\s*_`\x22']*$";
    ANNOUNCES_FINAL = r"\bfinal (answer|label)\W*(is\b\W*)?$";
    ANNOUNCES = r"(\b(label|answer|emotion|expression|classification|prediction|most likely)[*_\x22\s]*[:=]|<answer>)\W*$";
    STATES = r"\b(label|answer|emotion|expression) is\b\W*$";
    /// With another label, these make a compound expression, such as `happily surprised`.
    ADVERB = r"\b(happily|sadly|angrily|fearfully|disgustedly)\s+$";
}

/// How plainly a reply gives a label as its answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stress {
    /// It is only a word of a sentence.
    Plain,
    /// It is a sentence by itself, or is the first label and ends a sentence in bold.
    SetApart,
    /// It follows words such as `Label:`.
    Announced,
    /// It follows words such as `Final answer:`.
    Final,
}

/// One place where a reply names a label.
struct Mention {
    label: String,
    is_denied: bool,
    /// It may be said of something else than the face. It is never the answer, but it still casts doubt on another.
    is_aside: bool,
    stress: Stress,
}

/// The label, the lack of a face or the refusal that these words give. Otherwise the reply is empty or malformed.
pub fn read(words: &str, labels: &Labels) -> Reply {
    let lower = words.to_lowercase().replace('’', "'");
    let spoken = REASONING.replace_all(&lower, "");
    if STARTS_REASONING.is_match(&spoken) {
        return cut_short();
    }
    if JSON_ERROR.is_match(&spoken) {
        return reported_fault();
    }
    let text = json_answer(&spoken).unwrap_or(&spoken).trim();
    let bare = text.trim_matches(|character: char| !character.is_alphanumeric());
    if let Some(label) = known_label(text, labels).or_else(|| known_label(bare, labels)) {
        return reply_of(label);
    }
    if NOTHING.is_match(text) {
        return Reply::empty();
    }
    if text.len() > MAX_TEXT_BYTES {
        return Reply::Invalid("too long to read".into());
    }
    read_sentences(text, labels)
}

/// The reply whose words hold no known label.
pub(super) fn no_label() -> Reply {
    Reply::Invalid("names no label".into())
}

/// The value of the JSON field that holds the answer, unless there are several.
fn json_answer(text: &str) -> Option<&str> {
    let fields = JSON_ANSWER.captures_iter(text);
    let values: BTreeSet<_> = fields
        .map(|field| field.get(1).map_or("", |value| value.as_str()))
        .collect();
    values.first().copied().filter(|_| values.len() == 1)
}

/// The user's own spelling of a label, or else the tool's.
fn known_label(word: &str, labels: &Labels) -> Option<String> {
    if !labels.0.contains_key(word)
        && let Some(class) = Emotion::parse(word)
    {
        return Some(class.name().into());
    }
    (word == NO_FACE || labels.class(word).is_ok()).then(|| word.to_owned())
}

fn reply_of(label: String) -> Reply {
    if label == NO_FACE {
        Reply::NoFace
    } else {
        Reply::Label(label)
    }
}

fn read_sentences(text: &str, labels: &Labels) -> Reply {
    let text = IDIOM.replace_all(text, " ").replace("anything but", "not");
    let text = SAYS_NO_FACE.replace_all(&text, NO_FACE);
    if SAYS_NO_IMAGE.is_match(&text) {
        return Reply::Invalid("says that it has no image".into());
    }
    if wording::reports_fault(&text) {
        return reported_fault();
    }
    let mentions = mentions(&text, labels);
    if let Some(label) = chosen_label(&mentions, labels) {
        return reply_of(label.to_owned());
    }
    if wording::refuses(&text) && mentions.iter().all(|mention| mention.is_denied) {
        declined()
    } else if mentions.is_empty() {
        no_label()
    } else {
        Reply::Invalid("settles on no one label".into())
    }
}

/// The one label that is given most plainly, unless another is given as plainly.
fn chosen_label<'a>(mentions: &'a [Mention], labels: &Labels) -> Option<&'a str> {
    let affirmed = mentions
        .iter()
        .filter(|mention| !mention.is_denied && !mention.is_aside);
    let best = affirmed.max_by_key(|mention| mention.stress)?;
    let meaning = |mention: &Mention| labels.class(&mention.label).ok();
    let casts_doubt = |other: &Mention| {
        if meaning(other) == meaning(best) {
            other.is_denied && best.stress < Stress::Announced
        } else {
            !other.is_denied && other.stress == best.stress
        }
    };
    (!mentions.iter().any(casts_doubt)).then_some(&best.label)
}

fn mentions(text: &str, labels: &Labels) -> Vec<Mention> {
    let takes_back = CORRECTS.is_match(text);
    let mut mentions: Vec<Mention> = Vec::new();
    let mut last_end = 0;
    for (place, label) in places(text, labels) {
        let before = &text[..place.start];
        let after = &text[place.end..];
        let clause = CLAUSE_END.split(before).last().unwrap_or_default();
        let is_first = mentions.iter().all(|mention| mention.is_denied);
        let stress = stress(before, after, is_first);
        let is_aside = wording::describes_other_thing(after)
            || (label != NO_FACE && !wording::is_said_of_face(clause, after))
            || (stress < Stress::Announced && wording::is_rated_low(after));
        let mut mention = Mention {
            label,
            is_denied: is_denied(clause, after),
            is_aside,
            stress,
        };
        if is_aside || (takes_back && mention.stress < Stress::Final) {
            mention.stress = Stress::Plain;
        }
        // The labels of one list are denied together, and none of them stands out.
        if let Some(last) = mentions.last_mut()
            && JOINS.is_match(&before[last_end..])
        {
            mention.is_denied |= last.is_denied;
            mention.stress = mention.stress.max(last.stress);
            last.stress = mention.stress;
        }
        last_end = place.end;
        mentions.push(mention);
    }
    mentions
}

/// Each label in the text, in order. Of two that overlap, the first and then the longer counts.
fn places(text: &str, labels: &Labels) -> Vec<(Range<usize>, String)> {
    let fits_sentence = |label: &str| {
        let letters = label.chars().filter(|character| character.is_alphabetic());
        letters.count() >= MIN_LETTERS_IN_SENTENCE
    };
    let mut places = Vec::new();
    let mut last_end = 0;
    for word in WORD.find_iter(text) {
        let rest = &text[word.start()..];
        let starts_rest = |label: &&String| {
            let after = rest.strip_prefix(label.as_str());
            after.is_some_and(|after| !after.starts_with(char::is_alphanumeric))
        };
        let own = labels.0.keys().filter(starts_rest);
        let longest = own.max_by_key(|label| label.len());
        let spelled = longest.map_or(word.as_str(), String::as_str);
        if word.start() >= last_end
            && fits_sentence(spelled)
            && let Some(label) = known_label(spelled.trim_matches('_'), labels)
        {
            last_end = word.start() + spelled.len();
            places.push((word.start()..last_end, label));
        }
    }
    places
}

fn is_denied(clause: &str, after: &str) -> bool {
    DENIES.is_match(clause) || ADVERB.is_match(clause) || DENIED_AFTER.is_match(after)
}

fn stress(before: &str, after: &str, is_first: bool) -> Stress {
    let has_no_word = |part: Option<&str>| !part.is_some_and(|part| WORD.is_match(part));
    let starts_sentence = has_no_word(SENTENCE_END.split(before).last());
    let ends_sentence = has_no_word(SENTENCE_END.split(after).next());
    let ends_clause = has_no_word(CLAUSE_END.split(after).next()) || after.starts_with('<');
    let is_bold = before.ends_with("**") && after.starts_with("**");
    if ends_clause && ANNOUNCES_FINAL.is_match(before) {
        Stress::Final
    } else if ends_clause && ANNOUNCES.is_match(before) {
        Stress::Announced
    } else if ends_sentence && (starts_sentence || STATES.is_match(before) || (is_bold && is_first))
    {
        Stress::SetApart
    } else {
        Stress::Plain
    }
}
