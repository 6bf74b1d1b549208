//! One picture in many formats.

use std::io::Cursor;

use fer_audit::internals::{Emotion, Picture, Style, draw};
use image::{DynamicImage, GrayImage, ImageEncoder, ImageFormat};
use proptest::prelude::*;

use crate::fixtures::seeded;

/// It is taller than it is wide, so that a wrong turn shows.
fn face() -> Picture {
    draw(&Style::ALL[2], 1, Emotion::Disgust).resized(40, 56)
}

fn to_image(grey: &Picture) -> DynamicImage {
    let image = GrayImage::from_raw(grey.width as u32, grey.height as u32, grey.pixels.clone());
    image.unwrap().into()
}

fn encoded(image: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[test]
fn lossless_formats_give_the_same_pixels() {
    let picture = face();
    let image = to_image(&picture);
    let forms: [(DynamicImage, _); 6] = [
        (image.to_luma16().into(), ImageFormat::Png),
        (image.to_luma_alpha8().into(), ImageFormat::Png),
        (image.to_rgba16().into(), ImageFormat::Png),
        (image.to_rgb8().into(), ImageFormat::Bmp),
        (image.to_rgb8().into(), ImageFormat::WebP),
        (image.clone(), ImageFormat::Tiff),
    ];
    for (form, format) in forms {
        assert_eq!(
            Picture::decode(&encoded(&form, format)).unwrap().digest(),
            picture.digest(),
            "{format:?} {:?}",
            form.color()
        );
    }
    assert_eq!(
        Picture::decode(b"P2\n3 1\n85\n0 28 85\n").unwrap().pixels,
        [0, 84, 255],
        "a PGM has its own maximum"
    );
}

/// A PNG of a grey picture that is stored on its side, with an EXIF tag that says so.
pub fn turned_png(upright: &Picture) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = image::codecs::png::PngEncoder::new(&mut bytes);
    // One tag: orientation 6, which asks for a quarter turn clockwise.
    encoder
        .set_exif_metadata(
            b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec(),
        )
        .unwrap();
    to_image(upright)
        .rotate270()
        .write_with_encoder(encoder)
        .unwrap();
    bytes
}

#[test]
fn exif_rotation_is_applied() {
    assert_eq!(Picture::decode(&turned_png(&face())).unwrap(), face());
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_file_cut_short_is_unreadable(
        format in prop::sample::select(vec![ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::Bmp, ImageFormat::Pnm]),
        share in 0.0..0.95,
    ) {
        let bytes = encoded(&to_image(&face()), format);
        prop_assert!(Picture::decode(&bytes).is_ok());
        let length = (bytes.len() as f64 * share) as usize;
        prop_assert!(Picture::decode(&bytes[..length]).is_err());
    }
}
