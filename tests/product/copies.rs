//! Altered copies are found, also among many like frames, and count as one picture.

use fer_audit::internals::{Emotion, Mode, Picture, Store, Style, Suite, Workspace, draw, random};
use rand::{Rng, RngExt};

use crate::fixtures::pgm;
use crate::support::Sandbox;

/// Opens a corpus of these pictures, whose entries are in their order.
fn open(pictures: &[Picture], keys: &str) -> Workspace {
    let sandbox = Sandbox::new();
    for (number, picture) in pictures.iter().enumerate() {
        sandbox.write(&format!("a/sad/{number:05}.pgm"), pgm(picture));
    }
    sandbox.suite_of("folders", keys);
    let suite = Suite::load(&sandbox.path("fer-audit.toml")).unwrap();
    Workspace::open(suite, Store::open(&sandbox.path("")).unwrap(), Mode::Use).unwrap()
}

fn copies_among(pictures: &[Picture]) -> Vec<Option<usize>> {
    let images = open(pictures, "split = \"test\"").test_set(0).images;
    images.iter().map(|image| image.copy_of).collect()
}

/// The picture with each pixel's level given by its column and row.
fn redrawn(picture: &Picture, level: impl Fn(usize, usize) -> u8) -> Picture {
    let pixels =
        (0..picture.pixels.len()).map(|index| level(index % picture.width, index / picture.width));
    Picture {
        pixels: pixels.collect(),
        ..*picture
    }
}

fn toned(picture: &Picture, tone: impl Fn(f32) -> f32) -> Picture {
    redrawn(picture, |x, y| {
        tone(picture.pixels[y * picture.width + x].into()) as u8
    })
}

/// Turns a square picture by nearest pixels, and leaves its corners black.
fn tilted(picture: &Picture, degrees: f32) -> Picture {
    let (sine, cosine) = degrees.to_radians().sin_cos();
    let size = picture.width as f32;
    redrawn(picture, |x, y| {
        let [x, y] = [x, y].map(|at| at as f32 + 0.5 - size / 2.0);
        let from = [cosine * x - sine * y, sine * x + cosine * y].map(|at| at + size / 2.0);
        if from.iter().all(|at| (0.0..size).contains(at)) {
            picture.pixels[from[1] as usize * picture.width + from[0] as usize]
        } else {
            0
        }
    })
}

/// Takes these shares of its width from the left and the right, and of its height from the top and the bottom.
fn cropped(picture: &Picture, [left, right, top, bottom]: [f64; 4]) -> Picture {
    let mut region = picture.whole();
    region.left = left * region.width;
    region.top = top * region.height;
    region.width *= 1.0 - left - right;
    region.height *= 1.0 - top - bottom;
    picture.resampled(region, picture.width, picture.height)
}

fn faces(people: u32) -> Vec<Picture> {
    let face = |person: u32| draw(&Style::ALL[2], person, Emotion::ALL[person as usize % 7]);
    (0..people).map(face).collect()
}

fn variants(face: &Picture) -> [Picture; 6] {
    [
        toned(face, |level| 1.2 * level),
        toned(face, |level| 1.3 * (level - 128.0) + 128.0),
        tilted(face, 5.0),
        tilted(face, -5.0).mirrored(),
        cropped(face, [0.06; 4]),
        cropped(face, [0.06, 0.0, 0.0, 0.0]),
    ]
}

#[test]
fn brighter_tilted_and_cropped_copies_are_marked_as_copies_of_their_own_picture() {
    let faces = faces(30);
    let pictures = [faces.clone(), faces.iter().flat_map(variants).collect()].concat();
    let copies = copies_among(&pictures);
    let (of_faces, of_variants) = copies.split_at(faces.len());
    assert!(of_faces.iter().all(Option::is_none));
    let mut found = [0; 6];
    for (face, of_its_variants) in of_variants.chunks(6).enumerate() {
        for (count, &copy_of) in found.iter_mut().zip(of_its_variants) {
            *count += usize::from(copy_of == Some(face));
        }
    }
    assert!(found.iter().all(|&count| count >= 23), "{found:?}");
}

#[test]
fn the_copies_of_a_picture_stay_in_one_fold() {
    let copies_of = |face: Picture| [face.mirrored(), face.resized(50, 50), face];
    let pictures: Vec<_> = faces(14).into_iter().flat_map(copies_of).collect();
    let workspace = open(&pictures, "split = \"cross-validate\"");
    for fold in &workspace.parts[0].folds {
        let tests = fold.test.indices();
        assert!(
            tests
                .chunks(3)
                .all(|three| three[0] % 3 == 0 && three[2] == three[0] + 2)
        );
        let used = tests.len() + fold.train.indices().len() + fold.validation.indices().len();
        assert_eq!(used, pictures.len());
    }
}

#[test]
fn a_copy_is_found_among_a_thousand_like_frames_which_are_no_copies() {
    const SIZE: usize = 64;
    const SPOTS: usize = 14 * 14;
    let mut random = random::stream("frames", &[]);
    let blocks: Vec<u8> = (0..64).map(|_| random.random_range(30..200)).collect();
    let blank = Picture {
        width: SIZE,
        height: SIZE,
        channels: 1,
        pixels: vec![0; SIZE * SIZE],
    };
    // One scene, in which two small spots move.
    let frame = |number: usize| {
        let spots = [
            number % SPOTS,
            (number % SPOTS + 17 * (1 + number / SPOTS)) % SPOTS,
        ];
        redrawn(&blank, |x, y| {
            let is_lit = spots
                .iter()
                .any(|spot| [x / 4, y / 4] == [1 + spot % 14, 1 + spot / 14]);
            blocks[y / 8 * 8 + x / 8] + 30 * u8::from(is_lit)
        })
    };
    let sources = (0..1000).step_by(25);
    let copies = sources
        .clone()
        .map(|number| toned(&frame(number), |level| level + 1.0));
    let pictures: Vec<_> = (0..1000).map(frame).chain(copies).collect();
    let expected: Vec<_> = std::iter::repeat_n(None, 1000)
        .chain(sources.map(Some))
        .collect();
    assert_eq!(copies_among(&pictures), expected);
}

#[test]
fn pictures_of_any_shape_are_searched() {
    let mut pictures = Vec::new();
    for [width, height] in [
        [1, 1],
        [1, 9],
        [2, 2],
        [9, 1],
        [7, 300],
        [500, 3],
        [29, 29],
        [31, 200],
    ] {
        let mut pixels = vec![0; width * height];
        random::stream("shapes", &[width as u32, height as u32]).fill_bytes(&mut pixels);
        let picture = Picture {
            width,
            height,
            channels: 1,
            pixels,
        };
        pictures.extend([
            toned(&picture, |level| 0.9 * level),
            cropped(&picture, [0.04; 4]),
            picture,
        ]);
    }
    let copies = copies_among(&pictures);
    assert_eq!(copies[3 * 6 + 2], Some(3 * 6));
}
