//! Groups images that are not independent of each other.

use std::collections::HashMap;

use super::manifest::Facts;

/// Numbers the images so that those sharing a person or a video, even through others, share a number.
/// An image with neither is a cluster of its own. Numbers count up from 0 in order of first appearance.
pub fn clusters<'a>(images: impl Iterator<Item = &'a Facts>) -> Vec<usize> {
    fn root(parents: &mut [usize], mut index: usize) -> usize {
        while parents[index] != index {
            parents[index] = parents[parents[index]];
            index = parents[index];
        }
        index
    }
    let (mut parents, mut firsts) = (Vec::new(), HashMap::new());
    for (index, facts) in images.enumerate() {
        parents.push(index);
        for (kind, name) in [&facts.person, &facts.video].into_iter().enumerate() {
            let Some(name) = name else { continue };
            let first = *firsts.entry((kind, name.to_lowercase())).or_insert(index);
            let (one, other) = (root(&mut parents, first), root(&mut parents, index));
            parents[one.max(other)] = one.min(other);
        }
    }
    let (mut numbers, count) = (HashMap::new(), parents.len());
    let number = |index| {
        let next = numbers.len();
        *numbers.entry(root(&mut parents, index)).or_insert(next)
    };
    (0..count).map(number).collect()
}
