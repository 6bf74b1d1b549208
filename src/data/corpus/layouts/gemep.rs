//! GEMEP's core set: one frame in twelve of each clip, taken by the user's `ffmpeg`.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use rayon::prelude::*;

use super::pattern::Pattern;
use super::{Importer, Layout, Published};
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{Tree, file_name};
use crate::data::suite::CorpusSpec;
use crate::record::emotion::Emotion;
use crate::record::suite::Setting;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

/// The importer for [`Layout::Gemep`].
pub const IMPORTER: Importer = Importer {
    layout: Layout::Gemep,
    list,
    reads_labels: true,
    reads_pattern: true,
    published: Some(Published {
        is_in: |tree| tree.has(CLIPS),
        setting: Setting::Lab,
    }),
};

const CLIPS: &str = r"(?:^|/)[^/_]*?(?<actor>\d\d)?(?<code>amu|ang|anx|des|fea|int|irr|joy|ple|pri|rel|sad|adm|con|dis|sur|ten)_[^/]*\.(?:avi|mp4|mov|wmv|mkv|mpe?g)$";
const FRAME_STEP: usize = 12;
const EXPECTED: Option<usize> = Some(265);
const MAX_CLIP_BYTES: u64 = 4 << 30;

fn list(spec: &CorpusSpec, tree: &Tree) -> Result<Listing> {
    let mut listing = Listing::new("GEMEP core set", EXPECTED);
    let pattern = Pattern::of(spec)?;
    let mut clips = Vec::new();
    let mut seen = HashMap::new();
    for (path, groups) in tree.captures(CLIPS) {
        if let Some(other) = seen.insert(file_name(path).to_lowercase(), path) {
            let cause = format!("the same clip as {other}; point `root` at the folder of one view");
            return Err(tree.error_in(path, cause));
        }
        let Some(label) = class_of(spec, &groups["code"].to_lowercase()) else {
            listing.ledger.other_class += 1;
            continue;
        };
        let mut clip = Item::new(path, label).with_video(file_name(path));
        if let Some(pattern) = &pattern {
            if let Some(fields) = pattern.fields(path) {
                fields
                    .apply_to(&mut clip)
                    .map_err(|cause| tree.error_in(path, cause))?;
            }
        } else if let Some(actor) = groups.name("actor") {
            clip = clip.with_person(actor.as_str());
        }
        clips.push(clip);
    }

    let frames_by_clip: Vec<_> = clips
        .par_iter()
        .map(|clip| sampled_frames(&tree.root.join(&clip.path)))
        .collect();
    for (clip, frames) in clips.iter().zip(frames_by_clip) {
        for (index, bytes) in frames?.into_iter().enumerate() {
            listing.items.push(Item {
                path: format!("{}#{:05}", clip.path, index * FRAME_STEP),
                inline: Some(bytes),
                ..clip.clone()
            });
        }
    }
    Ok(listing)
}

/// The class of a clip's three-letter code. The corpus's `labels` come first.
fn class_of(spec: &CorpusSpec, code: &str) -> Option<Emotion> {
    if let Some(&class) = spec.labels.0.get(code) {
        return class;
    }
    match code {
        "ang" => Some(Emotion::Anger),
        "dis" => Some(Emotion::Disgust),
        "fea" => Some(Emotion::Fear),
        "joy" => Some(Emotion::Happiness),
        "sad" => Some(Emotion::Sadness),
        "sur" => Some(Emotion::Surprise),
        _ => None,
    }
}

/// Every twelfth frame from the first, each as a PPM file.
fn sampled_frames(clip: &Path) -> Result<Vec<Vec<u8>>> {
    files::open(clip, MAX_CLIP_BYTES).in_file(clip)?;
    let output = run_ffmpeg(clip)?;
    if let Some(length) = ppm_length(&output.stdout)
        && output.status.success()
    {
        return Ok(output.stdout.chunks(length).map(<[u8]>::to_vec).collect());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let cause = format!("ffmpeg cannot read it: {}", complaint.trim());
    Err(Error::in_file(clip, cause))
}

/// Has `ffmpeg` write the frames to its standard output. The `bitexact` flags keep digests equal across machines.
fn run_ffmpeg(clip: &Path) -> Result<Output> {
    let output = Command::new("ffmpeg")
        .args(["-v", "error", "-nostdin"])
        .args(["-protocol_whitelist", "file"])
        .args(["-flags", "+bitexact"])
        .arg("-i")
        .arg(std::path::absolute(clip).in_file(clip)?)
        .args(["-vf", &format!(r"select=not(mod(n\,{FRAME_STEP}))")])
        .args(["-fps_mode", "passthrough"])
        .args(["-sws_flags", "+bitexact+accurate_rnd"])
        .args(["-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "-"])
        .stdin(Stdio::null())
        .output();
    output.map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => Error::in_file(
            clip,
            "GEMEP's frames are taken with `ffmpeg`, which is not on the PATH; install version 5.1 or later",
        ),
        _ => Error::in_file(clip, format!("cannot start ffmpeg: {cause}")),
    })
}

/// The length in bytes of the first PPM file in a stream: three lines of header, and then three bytes a pixel.
fn ppm_length(stream: &[u8]) -> Option<usize> {
    let lines = stream.splitn(4, |&byte| byte == b'\n');
    let header: Vec<_> = lines.take(3).map(String::from_utf8_lossy).collect();
    let header_length: usize = header.iter().map(|line| line.len() + 1).sum();
    let width_and_height = header.get(1)?.split(' ');
    let pixels = width_and_height
        .map(|size| size.parse::<usize>().ok())
        .product::<Option<usize>>()?;
    Some(header_length + 3 * pixels)
}
