//! GEMEP's core set: one frame in twelve of each clip, taken by the user's `ffmpeg`.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::process::{Command, Stdio};

use rayon::prelude::*;

use super::pattern::Pattern;
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{Tree, file_name};
use crate::data::suite::CorpusSpec;
use crate::record::emotion::Emotion;
use crate::util::error::{Error, InFile, Result};

pub const MARKER: &str = r"(?:^|/)[^/_]*?(?<actor>\d\d)?(?<code>amu|ang|anx|des|fea|int|irr|joy|ple|pri|rel|sad|adm|con|dis|sur|ten)_[^/]*\.(?:avi|mp4|mov|wmv|mkv|mpe?g)$";
const EVERY: usize = 12;

pub fn list(spec: &CorpusSpec, tree: &Tree) -> Result<Listing> {
    let (mut listing, pattern) = (
        Listing::new("GEMEP core set", Some(265)),
        Pattern::of(spec)?,
    );
    let (mut clips, mut seen) = (Vec::new(), HashMap::new());
    for (path, name) in tree.matching(MARKER) {
        if let Some(twin) = seen.insert(file_name(path).to_lowercase(), path) {
            return Err(tree.fault(
                path,
                format!("the same clip as {twin}; point `root` at the folder of one view"),
            ));
        }
        let code = name["code"].to_lowercase();
        let usual = Emotion::ALL
            .into_iter()
            .zip(["ang", "dis", "fea", "joy", "sad", "sur"])
            .find(|(_, known)| *known == code);
        let Some(label) = spec
            .labels
            .0
            .get(&code)
            .copied()
            .unwrap_or(usual.map(|(label, _)| label))
        else {
            listing.ledger.other_class += 1;
            continue;
        };
        let mut clip = Item::new(path, label);
        clip.facts.video = Some(file_name(path).to_owned());
        match &pattern {
            Some(pattern) => pattern
                .fields(path)
                .map_or(Ok(()), |fields| fields.describe(&mut clip))
                .map_err(|cause| tree.fault(path, cause))?,
            None => clip.facts.person = name.name("actor").map(|actor| actor.as_str().to_owned()),
        }
        clips.push(clip);
    }
    for (clip, frames) in clips.iter().zip(
        clips
            .par_iter()
            .map(|clip| frames(tree, &clip.path))
            .collect::<Vec<_>>(),
    ) {
        let frame = |(index, bytes)| Item {
            path: format!("{}#{:05}", clip.path, index * EVERY),
            inline: Some(bytes),
            ..clip.clone()
        };
        listing
            .items
            .extend(frames?.into_iter().enumerate().map(frame));
    }
    Ok(listing)
}

/// Every twelfth frame from the first, each as a PPM file.
fn frames(tree: &Tree, clip: &str) -> Result<Vec<Vec<u8>>> {
    let path = tree.root.join(clip);
    crate::util::files::open(&path, 4 << 30).in_file(&path)?;
    let output = Command::new("ffmpeg")
        .args(["-v", "error", "-nostdin", "-protocol_whitelist", "file", "-flags", "+bitexact", "-i"])
        .arg(std::path::absolute(&path).in_file(&path)?)
        .args([
            "-vf",
            &format!(r"select=not(mod(n\,{EVERY}))"),
            "-fps_mode",
            "passthrough",
            "-sws_flags",
            "+bitexact+accurate_rnd",
        ])
        .args(["-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "-"])
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Error::in_file(
                &path,
                "GEMEP's frames are taken with `ffmpeg`, which is not on the PATH; install version 5.1 or later",
            ),
            _ => Error::in_file(&path, format!("cannot start ffmpeg: {cause}")),
        })?;
    // Each frame is three lines of header and then its pixels.
    let header: Vec<_> = output
        .stdout
        .splitn(4, |&byte| byte == b'\n')
        .take(3)
        .map(String::from_utf8_lossy)
        .collect();
    let pixels = header.get(1).and_then(|size| {
        size.split(' ')
            .map(|side| side.parse::<usize>().ok())
            .product::<Option<usize>>()
    });
    match pixels.filter(|_| output.status.success()) {
        Some(pixels) => Ok(output
            .stdout
            .chunks(header.iter().map(|line| line.len() + 1).sum::<usize>() + 3 * pixels)
            .map(<[u8]>::to_vec)
            .collect()),
        None => Err(Error::in_file(
            &path,
            format!(
                "ffmpeg cannot read it: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ),
        )),
    }
}
