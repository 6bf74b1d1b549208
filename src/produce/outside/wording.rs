//! Tells whether a label in an English sentence is said of the face, and whether words refuse or report a fault.
//!
//! Subjects and refusals are listed by what is allowed, so that wording which nobody foresaw is left in doubt.
//! All text here is in lower case.

use std::sync::LazyLock;

use regex::Regex;

macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $pattern:expr;)*) => {
        $($(#[$doc])* static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));)*
    };
}

pub(super) use patterns;

/// Nouns for a face, its owner or what it shows.
const FACE: &str = "faces?|expressions?|emotions?|look|mood|feeling|state|affect|demeanou?r|appearance|eyes|(eye)?brows|mouth|smile|grin|frown|gaze|features|\
    person|people|man|woman|boy|girl|child|kid|baby|infant|toddler|teen(ager)?|adult|lady|gentleman|guy|male|female|individual|subject|someone|one";
/// The other subjects of which an answer may be said.
const SUBJECTS: &str = "he|she|they|it|this|that|there|who|which|these|image|picture|photo(graph)?|portrait|cues|\
    label|answer|class|category|classification|prediction|guess|match|fit|result|output|response|verdict|conclusion|assessment|sentiment";
/// Words that may lie between a subject and its verb.
const FILLERS: &str = r"\w+ly|displayed|expressed|depicted|detected|conveyed|observed|pictured|shown|seen|here|overall|most|is|do|does";
/// Words that may follow a label without making it describe something else.
const FOLLOWERS: &str = r"\w+ly|and|or|nor|but|with|in|on|at|to|as|by|about|from|based|given|judging|due|because|since|while|although|though|rather|overall|here|\
    is|was|seems|appears|fits|dominates|can|could|detected|found|visible|present|shown";

patterns! {
    /// The plumbing speaks, and not the model.
    FAULT = r"\b(errors?|exception|traceback|failed|failure|crash(ed)?|corrupt(ed)?|unavailable|overloaded|outage|maintenance|timed? ?out|rate.limit\w*|quota|out of memory|connection|server|temporar(y|ily)|try again|retry|re-?upload|technical (issue|problem|difficult)\w*|went wrong|high (demand|load|traffic))\b";
    REFUSES = &format!(
        r"\b(i|i'm|i am) ({}|({}) ({}|({})\b[^.!?\n]*\b({})\b))",
        "(must |have to )?(decline|refuse)",
        "can't|cannot|can not|won't|will not|(unable|not able|not allowed|not permitted) to|do not|don't",
        r"(help|assist)( you)?( with|\W*$)|comply|do (that|this)|answer (that|this)|fulfill?",
        r"(\w+ly )?(identify|infer|determine|tell|analy[sz]e|assess|classify|judge|guess|interpret|recogni[sz]e|speculate|comment|label|provide|make)",
        r"emotion\w*|expressions?|feel\w*|moods?|faces|people|person|individuals?",
    );
    /// With these, an inability may be a passing one, or lie with the file.
    EXCUSE = r"\b(now|later|moment|at (this time|present)|currently|today|busy|file|format|upload\w*|attach\w*|load\w*|blank|empty|broken)\b";
    /// After a refusal, these may bring an answer after all.
    GOES_ON = r"\b(but|however|though|although|looks|appears|seems|(he|she) is)\b";
    /// The subject of a clause's last verb. A colon stands for a verb.
    SUBJECT = r"^(.*)(:|\b(is|are|was|were|has|have|(look|seem|appear|feel|remain|show|display|convey|suggest|indicate)s?|says|reads)\b)";
    PREPOSITION = r"\s(in|on|of|with|at|behind|around|near|for|from)\s";
    IS_FACE = &format!(r"(^|\b({FACE}|{SUBJECTS}))(\W*\b({FILLERS}))*\W*$");
    NEXT_WORD = r"^[*_`\x22']*( +|-)[*_`\x22']*\w";
    MAY_FOLLOW = &format!(r"^[*_`\x22' ]+({FOLLOWERS})\b");
    BEFORE_FACE = &format!(r"^[*_`\x22' -]+([\w-]+ )?({FACE})\b");
    /// The label is the speaker's own feeling.
    SPEAKER = r"\b(i|we|i'm|i am|i was|i feel|we're|we are|my)( \w+ly| so| very)? $";
    /// The label is a runner-up, or is only faintly there.
    LESSER = r"\b(second(ary)?|third|alternat\w+|runner.up|other|otherwise|next|least|lowest|low|little|minimal|zero|traces?|hints?)\b|\b[0-4]?\d ?%";
    RATED = r"^[*_`\x22' ]*([:=(\[|–—-]|is|was|seems|appears|at)[*_`\x22' ]*(very |quite |only )?([<~]? ?\.?\d|(low|lowest|weak|faint|slight|little|minimal|negligible|zero|nil|n/a|doubtful|improbable|wrong|incorrect)\b)";
    /// A share of over a half.
    RATED_HIGH = r"^[^\d.<]*((5[1-9]|[6-9]\d|100)(\.\d+)? ?%|0?\.[6-9]\d*($|[^\d% ]| [^%]))";
}

/// Whether the words tell of an error or an outage.
pub fn reports_fault(text: &str) -> bool {
    FAULT.is_match(text)
}

/// Whether the words clearly refuse the task, and do no more than that.
pub(super) fn refuses(text: &str) -> bool {
    let Some(refusal) = REFUSES.find(text) else {
        return false;
    };
    !EXCUSE.is_match(text) && !GOES_ON.is_match(&text[refusal.end()..])
}

/// Whether a label describes the word after it, and that is no face, as in `neutral background`.
pub(super) fn describes_other_thing(after: &str) -> bool {
    NEXT_WORD.is_match(after) && !MAY_FOLLOW.is_match(after) && !BEFORE_FACE.is_match(after)
}

/// Whether a label is given as the face's main expression. `clause` is the part of its clause before it.
pub(super) fn is_said_of_face(clause: &str, after: &str) -> bool {
    if SPEAKER.is_match(clause) || LESSER.is_match(clause) {
        return false;
    }
    let Some(subject) = SUBJECT.captures(clause) else {
        return true;
    };
    let head = PREPOSITION.split(subject[1].trim()).next();
    IS_FACE.is_match(head.unwrap_or_default()) || BEFORE_FACE.is_match(after)
}

/// Whether a label is followed by a rating that does not make it the answer, as in `Fear: 0%`.
pub(super) fn is_rated_low(after: &str) -> bool {
    RATED.is_match(after) && !RATED_HIGH.is_match(after)
}
