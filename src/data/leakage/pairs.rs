//! Proposes the pairs of pictures that are worth decoding and comparing, from their summaries alone.

use rayon::prelude::*;

use super::align::{Step, Template};
use super::search::{Neighbour, Search};
use super::signature::Summary;
use super::warp::{Warp, Window};

const UNMOVED: Search = Search {
    trees_per_level: 1,
    neighbours: 3,
    min_cosine: 0.95,
};
const MOVED: Search = Search {
    trees_per_level: 2,
    neighbours: 16,
    min_cosine: 0.7,
};
const CROPPED: Search = Search {
    trees_per_level: 1,
    neighbours: 2,
    min_cosine: 0.88,
};
/// A picture is in a crowd if it has all its neighbours, and even the last comes this close.
const CROWD_COSINE: f32 = 0.8;
/// The crops of such a picture that are searched for too: one from all sides, and one towards each corner.
const CROPS: [Window; 5] = [
    crop(0.0, 0.0, 0.89),
    crop(-0.025, -0.025, 0.95),
    crop(-0.025, 0.025, 0.95),
    crop(0.025, -0.025, 0.95),
    crop(0.025, 0.025, 0.95),
];
/// The greatest misfit of two miniatures after each step of laying one over the other.
const MAX_MISFITS: [f32; 6] = [0.55, 0.42, 0.33, 0.27, 0.24, 0.21];
/// A step that moves no place farther than this is the last.
const SETTLED: f32 = 0.002;
/// The most pairs that are proposed for one picture at a time.
pub const PROPOSALS: usize = 3;

/// Two pictures that may be copies.
#[derive(Clone, Copy)]
pub struct Pair {
    /// Their indices among the summaries.
    pub pictures: [u32; 2],
    /// It roughly takes places in the first to those in the second.
    pub warp: Warp,
    /// How many of the first's pairs fit better. It is under [`PROPOSALS`].
    pub rank: usize,
}

/// A picture that resembles another, and the warp from which to start laying it over that one.
type Lead = (u32, Warp);

/// The likeliest copies of each picture in turn, of those in which nothing has moved.
///
/// `families` has the family of each picture, so far as it is known. No pair is within one family.
pub fn unmoved(summaries: &[&Summary], families: &[u32]) -> Vec<Pair> {
    let signatures: Vec<_> = summaries.iter().map(|summary| summary.whole).collect();
    let all = 0..summaries.len() as u32;
    let neighbours = UNMOVED.run(&signatures, families, [all.clone(), all]);
    best_pairs(summaries, |picture| {
        leads(&neighbours[picture], Window::WHOLE).collect()
    })
}

/// As [`unmoved`], for copies that may also be tilted or cropped.
pub fn moved(summaries: &[&Summary], families: &[u32]) -> Vec<Pair> {
    let mut signatures: Vec<_> = summaries.iter().map(|summary| summary.middle).collect();
    let all = 0..summaries.len() as u32;
    let neighbours = MOVED.run(&signatures, families, [all.clone(), all.clone()]);

    // Among portraits that are all framed alike, any other portrait is nearer to one than its own crop is.
    let is_in_crowd = |picture: &usize| {
        let last = neighbours[*picture].get(MOVED.neighbours - 1);
        last.is_some_and(|last| last.cosine() >= CROWD_COSINE)
    };
    let crowd: Vec<_> = (0..summaries.len()).filter(is_in_crowd).collect();
    let crops_of = |&picture: &usize| CROPS.map(|window| summaries[picture].middle_of(window));
    signatures.par_extend(crowd.par_iter().flat_map_iter(crops_of));
    let families_of_crops = crowd
        .iter()
        .flat_map(|&picture| CROPS.map(|_| families[picture]));
    let families: Vec<_> = families.iter().copied().chain(families_of_crops).collect();
    let crops = all.end..signatures.len() as u32;
    let of_crops = CROPPED.run(&signatures, &families, [crops, all]);

    best_pairs(summaries, |picture| {
        let mut found = Vec::new();
        if let Ok(place) = crowd.binary_search(&picture) {
            let lists = &of_crops[summaries.len() + place * CROPS.len()..];
            for (list, window) in lists.iter().zip(CROPS) {
                found.extend(leads(list, window));
            }
        }
        found.extend(leads(&neighbours[picture], Window::WHOLE));
        found
    })
}

const fn crop(x: f32, y: f32, size: f32) -> Window {
    Window {
        centre: [x, y],
        size,
    }
}

/// The leads that the neighbours of a picture's window give.
fn leads(neighbours: &[Neighbour], window: Window) -> impl Iterator<Item = Lead> {
    neighbours
        .iter()
        .map(move |neighbour| (neighbour.picture, window.to(neighbour.mirrored)))
}

/// The pairs of each picture with those of its leads whose miniatures fit its own best.
fn best_pairs(summaries: &[&Summary], leads_of: impl Fn(usize) -> Vec<Lead> + Sync) -> Vec<Pair> {
    let pairs_of = |picture: usize| {
        let fits = best_fits(summaries, picture, leads_of(picture));
        fits.into_iter()
            .enumerate()
            .map(move |(rank, (other, step))| Pair {
                rank,
                pictures: [picture as u32, other],
                warp: step.warp,
            })
    };
    (0..summaries.len())
        .into_par_iter()
        .flat_map_iter(pairs_of)
        .collect()
}

fn best_fits(summaries: &[&Summary], picture: usize, leads: Vec<Lead>) -> Vec<(u32, Step)> {
    if leads.is_empty() {
        return Vec::new();
    }
    let template = Template::new(summaries[picture].miniature());
    let mut tried = Vec::new();
    let mut fits = Vec::new();
    for (other, start) in leads {
        let lead = (other, start.is_mirrored());
        if !tried.contains(&lead) {
            tried.push(lead);
            let step = lay_over(&template, summaries[other as usize], start);
            fits.extend(step.map(|step| (other, step)));
        }
    }
    fits.sort_by(|(_, one), (_, other)| one.misfit.total_cmp(&other.misfit));
    fits.truncate(PROPOSALS);
    fits
}

/// The last step of laying a miniature over the template, unless a step shows that it is no copy.
fn lay_over(template: &Template, summary: &Summary, mut warp: Warp) -> Option<Step> {
    let [.., final_misfit] = MAX_MISFITS;
    let mut last = None;
    for max_misfit in MAX_MISFITS {
        let step = template
            .step(summary.miniature(), warp)
            .filter(|step| step.misfit <= max_misfit)?;
        last = Some(step);
        if step.warp.distance(warp) < SETTLED {
            break;
        }
        warp = step.warp;
    }
    last.filter(|step| step.misfit <= final_misfit)
}
