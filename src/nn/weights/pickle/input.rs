//! Takes the operands of a pickle's instructions off the front of its bytes.

use crate::nn::weights::error::ParseError::{Malformed, Truncated};
use crate::nn::weights::error::Result;

/// Takes `len` bytes.
pub fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    input.split_off(..len).ok_or(Truncated)
}

/// Takes a little-endian number of `width` bytes.
pub fn number(input: &mut &[u8], width: usize) -> Result<usize> {
    let bytes = take(input, width)?;
    Ok(bytes
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// Takes a length of `width` bytes, and then that many bytes.
pub fn sized<'a>(input: &mut &'a [u8], width: usize) -> Result<&'a [u8]> {
    let len = number(input, width)?;
    take(input, len)
}

/// Takes a line, and returns it without its end.
pub fn line<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let len = input
        .iter()
        .position(|&byte| byte == b'\n')
        .ok_or(Truncated)?;
    Ok(&take(input, len + 1)?[..len])
}

/// Takes a line that holds an integer.
pub fn decimal(input: &mut &[u8]) -> Result<i64> {
    let text = String::from_utf8_lossy(line(input)?);
    text.trim_end_matches('L').parse().map_err(|_| Malformed)
}

fn hexadecimal(input: &mut &[u8], digits: usize) -> Result<u32> {
    let text = String::from_utf8_lossy(take(input, digits)?);
    u32::from_str_radix(&text, 16).map_err(|_| Malformed)
}

/// Undoes the escapes of the text protocol: Python 2's `repr`, or raw `\u` escapes to be stored as UTF-8.
pub fn unescape(mut text: &[u8], unicode: bool) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some(&byte) = text.split_off_first() {
        let is_escape = byte == b'\\' && (!unicode || text.starts_with(b"u"));
        let escape = if is_escape {
            text.split_off_first()
        } else {
            None
        };
        let code = match escape {
            None => u32::from(byte),
            Some(b'x') => hexadecimal(&mut text, 2)?,
            Some(b'u') => hexadecimal(&mut text, 4)?,
            Some(b'n') => u32::from(b'\n'),
            Some(b'r') => u32::from(b'\r'),
            Some(b't') => u32::from(b'\t'),
            Some(&other) => u32::from(other),
        };
        if unicode {
            let character = char::from_u32(code).ok_or(Malformed)?;
            bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
        } else {
            bytes.push(code as u8);
        }
    }
    Ok(bytes)
}
