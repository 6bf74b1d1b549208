//! The paper's own results, which reports show as context.

use std::collections::BTreeMap;

const RESULTS: &str = include_str!("../../benchmarks/paper/results.csv");

/// The mean accuracy of the paper's ResNet-50 in each condition, as a fraction.
pub fn mean_accuracies() -> BTreeMap<&'static str, f64> {
    let mut sums = BTreeMap::<_, (f64, f64)>::new();
    for row in RESULTS.lines().map(|line| line.split(',').collect::<Vec<_>>()).filter(|row| row[0] == "resnet50") {
        let sum = sums.entry(row[1]).or_default();
        *sum = (sum.0 + row[4].parse::<f64>().expect("the table ships with the tool"), sum.1 + 100.0);
    }
    sums.into_iter().map(|(condition, (sum, whole))| (condition, sum / whole)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_means_are_those_that_the_paper_prints() {
        let means = super::mean_accuracies();
        for (condition, printed) in [("within-corpus", 0.7635), ("single-source", 0.41952), ("leave-one-out", 0.65592)]
        {
            assert!((means[condition] - printed).abs() < 1e-5, "{condition}");
        }
    }
}
