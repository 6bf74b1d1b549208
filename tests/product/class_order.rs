//! The warning that a candidate's classes may be in the wrong order.
//!
//! `--nocapture` prints the figures in the docs.

use std::collections::BTreeMap;

use fer_audit::internals::{Answer, CLASSES, Emotion, Metrics, Stream, random};
use rand::RngExt;
use serde_json::{Value, json};

use crate::scripted;
use crate::support::repository;

/// A swap is one to catch if it costs this much accuracy or balanced accuracy.
const COSTLY: f64 = 0.08;

/// What the report says of the order of each of two sets of answers, where each image is of another person.
fn better_orders(labels: &[Emotion], answers: [Vec<Answer>; 2]) -> [Value; 2] {
    let images = Vec::from_iter(labels.iter().copied().enumerate());
    let mut evidence = scripted::evidence(&scripted::manifest(&images), answers, None);
    evidence.header.rules = Some(Default::default());
    let cells = json!(scripted::report(&evidence).cells);
    [0, 1].map(|cell| cells[cell]["detail"]["better_order"].clone())
}

fn swapped(answers: &[Answer], one: Emotion, other: Emotion) -> Vec<Answer> {
    let swap = |answer: &Answer| match answer.predicted() {
        Some(class) if class == one => Answer::Ok(other, None),
        Some(class) if class == other => Answer::Ok(one, None),
        _ => *answer,
    };
    answers.iter().map(swap).collect()
}

/// face-api's labels and answers on each corpus of the audit that ships with the tool.
fn real_answers() -> BTreeMap<String, (Vec<Emotion>, Vec<Answer>)> {
    let class = |name: &str| Emotion::ALL.into_iter().find(|class| class.name() == name);
    let mut corpora = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    let table = std::fs::read_to_string(repository("audits/face-api/predictions.csv")).unwrap();
    for line in table.lines().skip(1) {
        let row: Vec<_> = line.split(',').collect();
        let (labels, answers) = corpora.entry(row[2].to_owned()).or_default();
        labels.push(class(row[4]).unwrap());
        answers.push(class(row[6]).map_or(Answer::NoFace, |class| Answer::Ok(class, None)));
    }
    corpora
}

#[test]
fn each_costly_swap_of_a_real_models_classes_is_caught() {
    for (corpus, (labels, answers)) in real_answers() {
        let honest = Metrics::of(&labels, &answers);
        let mut costly = 0;
        let mut caught = 0;
        for (place, &one) in Emotion::ALL.iter().enumerate() {
            for &other in &Emotion::ALL[..place] {
                let wrong = swapped(&answers, one, other);
                let scores = Metrics::of(&labels, &wrong);
                if honest.accuracy - scores.accuracy >= COSTLY
                    || honest.balanced_accuracy - scores.balanced_accuracy >= COSTLY
                {
                    let [of_honest, of_wrong] = better_orders(&labels, [answers.clone(), wrong]);
                    assert!(of_honest.is_null(), "{corpus}");
                    costly += 1;
                    caught += usize::from(!of_wrong.is_null());
                }
            }
        }
        println!("{corpus}: caught {caught} of {costly} swaps");
        // There face-api calls nearly every face neutral, and a constant answer shows no order.
        assert!(caught == costly || corpus == "cmu-faces", "{corpus}");
    }
}

#[test]
fn a_constant_answer_is_no_sign_of_a_wrong_order() {
    for classes in [1, 2, 4, CLASSES] {
        let labels = Emotion::ALL[..classes].repeat(60);
        for class in Emotion::ALL {
            let constant = vec![Answer::Ok(class, None); labels.len()];
            let [order, _] = better_orders(&labels, [constant.clone(), constant]);
            assert!(order.is_null(), "{class} on {classes} classes: {order}");
        }
    }
}

/// A model that knows the class so often, and otherwise guesses with a strong liking for some classes.
fn guesser(random: &mut Stream, labels: &[Emotion], skill: f64) -> Vec<Answer> {
    let favourite = random.random_range(0..CLASSES);
    let answer = |&label: &Emotion| {
        let distance = (CLASSES as f64 * random.random::<f64>().powi(2)) as usize;
        let guess = Emotion::ALL[(favourite + distance) % CLASSES];
        Answer::Ok(
            if random.random_bool(skill) {
                label
            } else {
                guess
            },
            None,
        )
    };
    labels.iter().map(answer).collect()
}

#[test]
fn weak_models_are_seldom_warned_of_and_a_swap_of_eight_points_mostly_is() {
    let runs = std::env::var("FER_AUDIT_RUNS").map_or(20, |runs| runs.parse().unwrap());
    let mut false_warnings = 0;
    let mut honest_models = 0;
    for (classes, images_each) in [(2, 30), (CLASSES, 10), (CLASSES, 30), (CLASSES, 100)] {
        let labels = Emotion::ALL[..classes].repeat(images_each);
        let mut warnings = [0; 3];
        for run in 0..runs {
            let mut random = random::stream("order", &[run]);
            // Swapping two of seven classes costs 2/7 of the skill.
            let [blind, weak, fair] =
                [0.0, 0.1, 3.5 * COSTLY].map(|skill| guesser(&mut random, &labels, skill));
            let wrong = swapped(&fair, Emotion::ALL[0], Emotion::ALL[1]);
            let [blind, weak] = better_orders(&labels, [blind, weak]);
            let [_, wrong] = better_orders(&labels, [fair, wrong]);
            for (count, order) in warnings.iter_mut().zip([blind, weak, wrong]) {
                *count += u32::from(!order.is_null());
            }
        }
        println!(
            "{classes} classes of {images_each}: of {runs} blind, weak and swapped models, warned of {warnings:?}"
        );
        false_warnings += warnings[0] + warnings[1];
        honest_models += 2 * runs;
        assert!(images_each < 100 || 10 * warnings[2] >= 9 * runs);
    }
    assert!(50 * false_warnings <= honest_models);
}
