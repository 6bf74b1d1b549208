//! Estimates how many more test people something would take.

/// Each step of the search multiplies the people by this.
const GROWTH_PER_STEP: f64 = 1.1;
/// The search ends at about a thousand times as many people.
const MAX_STEPS: i32 = 72;

/// About how many must join `people` until `suffices(growth)` holds, where `growth` is the ratio of the new number to
/// the old. `None` if the search finds no such number.
pub(super) fn more_people(people: usize, suffices: impl Fn(f64) -> bool) -> Option<usize> {
    let growths: Vec<f64> = (1..=MAX_STEPS)
        .map(|step| GROWTH_PER_STEP.powi(step))
        .collect();
    let growth = growths.get(growths.partition_point(|&growth| !suffices(growth)))?;
    Some(round_up_to_two_figures(people as f64 * (growth - 1.0)))
}

fn round_up_to_two_figures(count: f64) -> usize {
    let count = (count.ceil() as usize).max(1);
    let unit = 10_usize.pow(count.ilog10().saturating_sub(1));
    count.next_multiple_of(unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_rounded_up_to_two_figures() {
        for (count, rounded) in [(0.0, 1), (8.2, 9), (99.0, 99), (101.0, 110), (1234.0, 1300)] {
            assert_eq!(round_up_to_two_figures(count), rounded);
        }
    }
}
