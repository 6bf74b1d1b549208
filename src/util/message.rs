//! Keeps a message short enough to read, however much of the input it lists or quotes.

/// The most lines of one message.
const MAX_LINES: usize = 60;
/// The most characters of one line, and of a whole message.
const MAX_LINE_CHARS: usize = 1000;
const MAX_CHARS: usize = 6000;
/// A list is not cut below its first item, the count of what is left out, and its last.
const MIN_LIST_LINES: usize = 3;

/// The message within its limits. Its start names the place and its end the remedy, so both are kept.
///
/// Indented lines are lists, which are cut first, and evenly, so that each keeps its heading.
pub fn shortened(message: &str) -> String {
    let lines: Vec<_> = message.split('\n').map(short_line).collect();
    let is_item = |line: &String| line.starts_with(' ');
    let blocks: Vec<_> = lines
        .chunk_by(|one, next| is_item(one) && is_item(next))
        .collect();
    let mut kept = Vec::new();
    for most in (MIN_LIST_LINES..=MAX_LINES).rev() {
        kept = blocks
            .iter()
            .flat_map(|block| without_middle(block, most))
            .collect();
        if fits(&kept) {
            return kept.join("\n");
        }
    }
    let mut tries = (MIN_LIST_LINES..=MAX_LINES)
        .rev()
        .map(|most| without_middle(&kept, most));
    let shortest = tries.find(|lines| fits(lines));
    shortest.expect("three lines fit").join("\n")
}

fn fits(lines: &[String]) -> bool {
    let characters = lines.iter().map(|line| line.chars().count());
    lines.len() <= MAX_LINES && characters.sum::<usize>() <= MAX_CHARS
}

/// At most so many lines: the first ones, a count of those left out, and the last ones.
fn without_middle(lines: &[String], most: usize) -> Vec<String> {
    if lines.len() <= most {
        return lines.to_vec();
    }
    let last = most / 3;
    let first = most - last - 1;
    let mut kept = lines[..first].to_vec();
    kept.push(format!("  [{} more lines]", lines.len() - first - last));
    kept.extend_from_slice(&lines[lines.len() - last..]);
    kept
}

fn short_line(line: &str) -> String {
    let len = line.chars().count();
    if len <= MAX_LINE_CHARS {
        return line.to_owned();
    }
    let end = MAX_LINE_CHARS * 2 / 5;
    let first: String = line.chars().take(end).collect();
    let last: String = line.chars().skip(len - end).collect();
    format!("{first} [{} more characters] {last}", len - 2 * end)
}
