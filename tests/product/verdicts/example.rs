//! The worked example of `docs/verdicts.md`, whose figures were computed apart from the tool, with SciPy.

use fer_audit::internals::Verdict;

use super::simulated::{Corpus, judged, predictor};
use crate::scripted::right_unless;
use crate::support::repository;

#[test]
fn the_worked_example_has_the_figures_that_the_tool_gives() {
    let mut corpus = Corpus::new(20, 7);
    // Each person's first images are right, as many as `count` says.
    let answers = |count: fn(usize) -> usize| {
        let images = corpus.images.iter().enumerate();
        let answers = images.map(|(n, image)| right_unless(n % 7 >= count(n / 7), image.label));
        vec![answers.collect()]
    };
    let candidate = answers(|person| [7, 6, 5, 2][person / 5]);
    corpus.baseline = answers(|_| 6);
    corpus.candidate = candidate;
    let judgement = judged(&predictor(&[corpus]));
    assert_eq!(judgement.verdict, Verdict::Inconclusive);

    let page = std::fs::read_to_string(repository("docs/verdicts.md")).unwrap();
    assert_eq!(judgement.criteria.len(), 3);
    for finding in &judgement.criteria {
        let interval = finding.interval.unwrap();
        let [threshold, value, low, high] = [
            finding.threshold,
            interval.value,
            interval.low,
            interval.high,
        ]
        .map(|it| 100.0 * it);
        let row = format!(
            "{threshold:.1} | {value:.1} | {low:.1} to {high:.1} | {} |",
            finding.result
        );
        assert!(page.contains(&row), "the page has no `{row}`");
    }
    let standing = &judgement.standings[0];
    assert!(!standing.decisive);
    let advice = format!("about {} more test people", standing.more_people.unwrap());
    assert!(page.contains(&advice), "the page has no `{advice}`");
}
