//! Turns a report's Markdown into one page that loads nothing.
//!
//! A template's own HTML is shown as text, and images are dropped. Only these comments mean anything:
//! `<!-- chart: gaps -->`, `<!-- chart: sizes -->`, and `<!-- shaded -->` before a table of percentages.

use pulldown_cmark::{Alignment, Event, Options, Parser, Tag, TagEnd};

use super::{Report, charts};
use crate::util::text;

const PAGE: &str = include_str!("page.html");
/// On a phone, a table with more columns than this shows each row as a list.
const FEW_COLUMNS: usize = 3;
/// Only a longer word may be broken between lines.
const LONGEST_WORD: usize = 18;

pub fn page(markdown: &str, report: &Report) -> String {
    let (mut source, mut events, mut is_shaded) = (
        Parser::new_ext(markdown, Options::ENABLE_TABLES),
        Vec::new(),
        false,
    );
    while let Some(event) = source.next() {
        events.push(match event {
            Event::Html(html) if html.trim() == "<!-- chart: gaps -->" => {
                Event::Html(charts::gaps(report).into())
            }
            Event::Html(html) if html.trim() == "<!-- chart: sizes -->" => {
                Event::Html(charts::sizes(&report.study).into())
            }
            Event::Html(html) if html.trim() == "<!-- shaded -->" => {
                is_shaded = true;
                continue;
            }
            Event::Start(Tag::Table(alignments)) => {
                let inside = source
                    .by_ref()
                    .take_while(|event| *event != Event::End(TagEnd::Table));
                Event::Html(table(inside, &alignments, std::mem::take(&mut is_shaded)).into())
            }
            other => inert(other),
        });
    }
    let mut body = String::new();
    pulldown_cmark::html::push_html(&mut body, events.into_iter());
    PAGE.replace("VERDICT", &report.judgement.verdict.to_string())
        .replace("BODY", &body)
}

fn inert(event: Event) -> Event {
    match event {
        Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
        Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image) => Event::Text("".into()),
        other => other,
    }
}

/// Each cell carries its column's name, for narrow screens.
fn table<'a>(
    events: impl Iterator<Item = Event<'a>>,
    alignments: &[Alignment],
    is_shaded: bool,
) -> String {
    let mut cells: Vec<Vec<Event>> = Vec::new();
    for event in events {
        match event {
            Event::Start(Tag::TableCell) => cells.push(Vec::new()),
            Event::Start(Tag::TableHead | Tag::TableRow)
            | Event::End(TagEnd::TableHead | TagEnd::TableRow | TagEnd::TableCell) => {}
            inner => cells
                .last_mut()
                .into_iter()
                .for_each(|cell| cell.push(inert(inner.clone()))),
        }
    }
    let words = |cell: &[Event]| -> String {
        cell.iter()
            .filter_map(|event| {
                if let Event::Text(words) = event {
                    Some(&**words)
                } else {
                    None
                }
            })
            .collect()
    };
    let columns = alignments.len();
    let class = if is_shaded {
        "shaded"
    } else if columns > FEW_COLUMNS {
        "wide"
    } else {
        "narrow"
    };
    let mut html = format!("<table class=\"{class}\" style=\"--columns:{columns}\">\n<thead>");
    for (place, cell) in cells.iter().enumerate() {
        let (column, is_head, mut inner) = (place % columns, place < columns, String::new());
        pulldown_cmark::html::push_html(&mut inner, cell.iter().cloned());
        let is_long = words(cell)
            .split(' ')
            .any(|word| word.chars().count() > LONGEST_WORD);
        let mut marks = String::from(match (alignments[column], is_long) {
            (Alignment::Right, _) => " class=\"figure\"",
            (_, true) => " class=\"long\"",
            _ => "",
        });
        if let Some(points) = words(cell)
            .parse::<f64>()
            .ok()
            .filter(|_| is_shaded && column > 0 && !is_head)
        {
            // The shade only repeats the number, and stays light enough for dark text, in print too.
            marks += &format!(
                " style=\"background:hsl(210 70% {:.0}%)\"",
                99.0 - 0.42 * points.clamp(0.0, 100.0)
            );
        }
        html += if column == 0 { "<tr>" } else { "" };
        html += &match (is_head, class) {
            (true, _) => format!("<th{marks}><span>{inner}</span></th>"),
            (false, "wide") => {
                format!(
                    "<td{marks} data-label=\"{}\">{inner}</td>",
                    text::as_html(&words(&cells[column]))
                )
            }
            (false, _) => format!("<td{marks}>{inner}</td>"),
        };
        if column + 1 == columns {
            html += if is_head {
                "</tr></thead>\n<tbody>\n"
            } else {
                "</tr>\n"
            };
        }
    }
    html + "</tbody></table>\n"
}
