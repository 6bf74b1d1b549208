//! Groups images that are not independent of each other.

use std::collections::HashMap;

use super::manifest::Facts;

/// Numbers the images so that those sharing a person or a video, even through others, share a number.
/// An image with neither is a cluster of its own. Numbers count up from 0 in order of first appearance.
pub fn clusters<'a>(images: impl Iterator<Item = &'a Facts>) -> Vec<usize> {
    clusters_with_copies(images.map(|facts| (facts, None)))
}

/// The same, where an image also joins the earlier image that it is a copy of.
pub fn clusters_with_copies<'a>(
    images: impl Iterator<Item = (&'a Facts, Option<usize>)>,
) -> Vec<usize> {
    // A union-find forest, in which the root of each cluster is its first image.
    let mut parents = Vec::new();
    let mut first_images = HashMap::new();
    for (image, (facts, copy_of)) in images.enumerate() {
        parents.push(image);
        if let Some(original) = copy_of {
            join(&mut parents, original, image);
        }
        // A person and a video may have the same name, so the key says which it is.
        for (kind, name) in [&facts.person, &facts.video].into_iter().enumerate() {
            if let Some(name) = name {
                let key = (kind, name.to_lowercase());
                let first = *first_images.entry(key).or_insert(image);
                join(&mut parents, first, image);
            }
        }
    }
    let mut numbers = HashMap::new();
    let mut clusters = Vec::with_capacity(parents.len());
    for image in 0..parents.len() {
        let next = numbers.len();
        clusters.push(*numbers.entry(root(&mut parents, image)).or_insert(next));
    }
    clusters
}

fn join(parents: &mut [usize], one: usize, other: usize) {
    let one = root(parents, one);
    let other = root(parents, other);
    parents[one.max(other)] = one.min(other);
}

/// Finds an image's root, and halves the path to it on the way.
fn root(parents: &mut [usize], mut image: usize) -> usize {
    while parents[image] != image {
        parents[image] = parents[parents[image]];
        image = parents[image];
    }
    image
}
