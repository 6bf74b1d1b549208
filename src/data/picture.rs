//! The one way from a file's bytes to pixels.

use std::io::Cursor;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use image::codecs::png::{CompressionType, FilterType as PngFilter, PngEncoder};
use image::metadata::Orientation;
use image::{
    DynamicImage, ExtendedColorType, GrayImage, ImageDecoder, ImageEncoder, ImageFormat,
    ImageReader, RgbImage,
};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::util::digest::Digest;

pub const PIXEL_LIMIT: u64 = 64_000_000;
pub const BYTE_LIMIT: u64 = 256 << 20;

/// Upright 8-bit pixels: one channel if every pixel is grey, else red, green and blue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub pixels: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("{0} x {1} pixels is past the limit of {limit} million; scale it down", limit = PIXEL_LIMIT / 1_000_000)]
    TooLarge(u32, u32),
    #[error("{0}")]
    Unreadable(String),
}

impl From<image::ImageError> for DecodeError {
    fn from(cause: image::ImageError) -> Self {
        Self::Unreadable(cause.to_string())
    }
}

/// A rectangle of a picture, in pixels.
#[derive(Clone, Copy)]
pub struct Region {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Picture {
    /// Tells the format by content, applies EXIF rotation, scales to 8 bits and drops alpha.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let format = image::guess_format(bytes)
            .map_err(|_| DecodeError::Unreadable("not an image in a known format".into()))?;
        let (mut image, orientation) = if format == ImageFormat::Jpeg {
            jpeg(bytes)?
        } else {
            let mut decoder =
                ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
            check_size(decoder.dimensions())?;
            let orientation = decoder.orientation()?;
            (DynamicImage::from_decoder(decoder)?, orientation)
        };
        image.apply_orientation(orientation);
        let (width, height) = (image.width() as usize, image.height() as usize);
        if !image.color().has_color() {
            return Ok(Self {
                width,
                height,
                channels: 1,
                pixels: image.into_luma8().into_raw(),
            });
        }
        let colour = Self {
            width,
            height,
            channels: 3,
            pixels: image.into_rgb8().into_raw(),
        };
        let is_grey = colour
            .pixels
            .as_chunks()
            .0
            .iter()
            .all(|&[red, green, blue]| red == green && green == blue);
        Ok(if is_grey { colour.into_grey() } else { colour })
    }

    /// Equal for the same picture in any lossless format.
    pub fn digest(&self) -> Digest {
        let shape = format!("{} {} {}\n", self.width, self.height, self.channels);
        Digest::of_parts([shape.as_bytes(), &self.pixels])
    }

    /// By the weights of ITU-R 601, as Pillow and OpenCV do.
    pub fn into_grey(self) -> Self {
        if self.channels == 1 {
            return self;
        }
        let luma = |&[red, green, blue]: &[u8; 3]| {
            ((19_595 * u32::from(red)
                + 38_470 * u32::from(green)
                + 7_471 * u32::from(blue)
                + 0x8000)
                >> 16) as u8
        };
        Self {
            channels: 1,
            pixels: self.pixels.as_chunks().0.iter().map(luma).collect(),
            ..self
        }
    }

    /// Bilinear, and averaging when it shrinks. It is quick, and within a level of Pillow's.
    pub fn resized(&self, width: usize, height: usize) -> Self {
        self.resampled(self.whole(), width, height)
    }

    pub fn whole(&self) -> Region {
        Region {
            left: 0.0,
            top: 0.0,
            width: self.width as f64,
            height: self.height as f64,
        }
    }

    /// A region, which must lie inside the picture, at a new size.
    pub fn resampled(&self, region: Region, width: usize, height: usize) -> Self {
        let mut target = Self {
            width,
            height,
            channels: self.channels,
            pixels: vec![0; width * height * self.channels],
        };
        // Naming the two types spares the build the library's code for eleven others.
        if self.channels == 1 {
            self.resample_into::<U8>(region, &mut target);
        } else {
            self.resample_into::<U8x3>(region, &mut target);
        }
        target
    }

    fn resample_into<Pixel: PixelTrait>(&self, region: Region, target: &mut Self) {
        let source = TypedImageRef::<Pixel>::from_buffer(
            self.width as u32,
            self.height as u32,
            &self.pixels,
        )
        .expect("a picture holds all its pixels");
        let mut target = TypedImage::<Pixel>::from_buffer(
            target.width as u32,
            target.height as u32,
            &mut target.pixels,
        )
        .expect("a picture holds all its pixels");
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
            .crop(region.left, region.top, region.width, region.height);
        Resizer::new()
            .resize_typed(&source, &mut target, &options)
            .expect("the region lies inside the picture");
    }

    pub fn mirrored(&self) -> Self {
        let rows = self.pixels.chunks(self.width * self.channels);
        Self {
            pixels: rows
                .flat_map(|row| row.chunks(self.channels).rev().flatten().copied())
                .collect(),
            ..*self
        }
    }

    /// A PNG of the pixels, with no metadata.
    pub fn png(&self) -> Vec<u8> {
        let (mut bytes, colour) = (
            Vec::new(),
            if self.channels == 1 {
                ExtendedColorType::L8
            } else {
                ExtendedColorType::Rgb8
            },
        );
        PngEncoder::new_with_quality(&mut bytes, CompressionType::Fast, PngFilter::Sub)
            .write_image(&self.pixels, self.width as u32, self.height as u32, colour)
            .expect("a picture holds all its pixels");
        bytes
    }
}

fn check_size((width, height): (u32, u32)) -> Result<(), DecodeError> {
    match u64::from(width) * u64::from(height) {
        0 => Err(DecodeError::Unreadable("the image has no pixels".into())),
        1..=PIXEL_LIMIT => Ok(()),
        _ => Err(DecodeError::TooLarge(width, height)),
    }
}

/// Calls `image`'s own JPEG decoder directly. Through `image` the headers are parsed three times, which for a
/// small face is most of the work.
fn jpeg(bytes: &[u8]) -> Result<(DynamicImage, Orientation), DecodeError> {
    let unreadable =
        |cause: zune_jpeg::errors::DecodeErrors| DecodeError::Unreadable(cause.to_string());
    let options = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX);
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers().map_err(unreadable)?;
    let (width, height) = decoder
        .dimensions()
        .map_or((0, 0), |(width, height)| (width as u32, height as u32));
    check_size((width, height))?;
    let is_grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    decoder.set_options(options.jpeg_set_out_colorspace(if is_grey {
        ColorSpace::Luma
    } else {
        ColorSpace::RGB
    }));
    let orientation = decoder
        .exif()
        .and_then(|exif| Orientation::from_exif_chunk(exif))
        .unwrap_or(Orientation::NoTransforms);
    let pixels = decoder.decode().map_err(unreadable)?;
    let image = if is_grey {
        GrayImage::from_raw(width, height, pixels).map(Into::into)
    } else {
        RgbImage::from_raw(width, height, pixels).map(Into::into)
    };
    Ok((
        image
            .filter(|_| is_whole_jpeg(bytes))
            .ok_or_else(|| DecodeError::Unreadable("the image is cut short".into()))?,
        orientation,
    ))
}

/// Whether an end marker follows the first scan. The decoder would fill a missing part with grey.
fn is_whole_jpeg(bytes: &[u8]) -> bool {
    let mut rest = &bytes[2..];
    loop {
        rest = match rest {
            [0xff, 0xda, scans @ ..] => {
                return scans.windows(2).rev().any(|marker| marker == [0xff, 0xd9]);
            }
            [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] => rest
                .get(2 + usize::from(u16::from_be_bytes([*high, *low]))..)
                .unwrap_or_default(),
            [_, later @ ..] => later,
            [] => return false,
        };
    }
}
