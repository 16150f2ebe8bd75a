//! NumPy's .npy files, and the way from one to a model's input.

use std::borrow::Cow;
use std::fs;
use std::io::Write;
use std::path::Path;

use crate::{Error, Result, TensorInfo};

const MAGIC: &[u8] = b"\x93NUMPY";
const HEADER_ALIGNMENT: usize = 64;

/// A dense, row-major, little-endian array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// NumPy's kind and size, such as `"f4"` or `"i8"`. BF16 and FP8 are plain bytes: `"V2"` and `"V1"`.
    /// INT4 is `"i1"`, and INT48 `"i8"`.
    pub dtype: String,
    /// Empty for a scalar.
    pub shape: Vec<usize>,
    /// The elements.
    pub data: Vec<u8>,
}

/// What follows a key of the header's dictionary.
fn after_key<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    Some(header.split_once(&format!("'{key}'"))?.1.trim_start().strip_prefix(':')?.trim_start())
}

/// The array, its byte order, and whether it is column-major.
fn parse(file: &[u8]) -> Option<(Array, char, bool)> {
    let (length, rest) = match file.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return None,
    };
    let (header, data) = rest.split_at_checked(length as usize)?;
    let header = str::from_utf8(header).ok()?;
    let mut descr = after_key(header, "descr")?.strip_prefix('\'')?.split_once('\'')?.0.chars();
    let (order, dtype) = (descr.next()?, descr.as_str());
    let sizes = after_key(header, "shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
    let shape: Vec<usize> =
        sizes.filter(|size| !size.is_empty()).map(|size| size.parse().ok()).collect::<Option<_>>()?;
    let width: usize = dtype.get(1..)?.parse().ok()?;
    if shape.iter().try_fold(width, |bytes, &size| bytes.checked_mul(size))? != data.len() {
        return None;
    }
    let column_major = !after_key(header, "fortran_order")?.starts_with("False");
    Some((Array { dtype: dtype.into(), shape, data: data.to_vec() }, order, column_major))
}

impl Array {
    /// Reads a .npy file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let fault = match parse(&fs::read(path).map_err(|cause| Error::file("read", path, cause))?) {
            Some((array, '<' | '|', false)) => return Ok(array),
            Some((_, _, true)) => "is in Fortran order; save `np.ascontiguousarray` of it",
            Some(_) => "is not little-endian",
            None => "is not a whole .npy file of numbers",
        };
        Err(Error::new(format!("{path:?} {fault}")))
    }

    /// Writes a .npy file, whole or not at all. It follows a link, and keeps the mode of a file that it replaces.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = &fs::canonicalize(&path).unwrap_or_else(|_| path.as_ref().to_owned());
        let sizes: String = self.shape.iter().map(|size| format!("{size},")).collect();
        let header = format!("{{'descr': '<{}', 'fortran_order': False, 'shape': ({sizes})}}", self.dtype);
        let lead = MAGIC.len() + 4;
        let width = (lead + header.len() + 1).next_multiple_of(HEADER_ALIGNMENT) - lead - 1;
        let header = format!("{header:width$}\n");
        let length = u16::try_from(header.len()).map_err(|_| Error::new("the array has too many axes"))?;
        let file = [MAGIC, &[1, 0], &length.to_le_bytes(), header.as_bytes(), &self.data].concat();
        let staged = path.with_extension(format!("{}.part", std::process::id()));
        let fill = |mut out: fs::File| {
            fs::metadata(path).map_or(Ok(()), |old| out.set_permissions(old.permissions()))?;
            out.write_all(&file)
        };
        fs::File::create(&staged).and_then(fill).and_then(|()| fs::rename(&staged, path)).map_err(|cause| {
            _ = fs::remove_file(&staged);
            Error::file("write", path, cause)
        })
    }

    pub(crate) fn from_device(output: &TensorInfo, mut data: Vec<u8>) -> Self {
        if output.dtype.name() == "int4" {
            let nibbles = data.iter().flat_map(|&pair| [pair << 4, pair]).take(output.shape.iter().product());
            data = nibbles.map(|high| (high.cast_signed() >> 4).cast_unsigned()).collect();
        }
        Self { dtype: output.dtype.numpy().into(), shape: output.shape.clone(), data }
    }

    /// The bytes that the device takes for `input`.
    pub(crate) fn fit(&self, input: &TensorInfo) -> Result<Cow<'_, [u8]>> {
        // Tokenizers give int64, which TOSA lacks.
        let narrows = self.dtype == "i8" && input.dtype.name() == "int32";
        if self.shape != input.shape || (self.dtype != input.dtype.numpy() && !narrows) {
            let (wanted, dtype, shape) = (input.dtype.numpy(), self.dtype.escape_debug(), &self.shape);
            return Err(Error::new(format!(
                "input {input}, takes NumPy's {wanted}, and was given {dtype}{shape:?}"
            )));
        }
        let too_large = |number: i64| Err(Error::new(format!("input {input}, cannot hold {number}")));
        if input.dtype.name() == "int4" {
            // TOSA's has no -8.
            if let Some(byte) = self.data.iter().find(|byte| !(-7..=7).contains(&byte.cast_signed())) {
                return too_large(byte.cast_signed().into());
            }
            return Ok(self
                .data
                .chunks(2)
                .map(|pair| pair[0] & 0xf | pair.get(1).unwrap_or(&0) << 4)
                .collect());
        }
        if self.dtype != "i8" {
            return Ok(Cow::Borrowed(&self.data));
        }
        let bits = if narrows { 32 } else { 48 };
        let numbers = self.data.as_chunks().0;
        let fits = |number: i64| (-1 << (bits - 1)..1 << (bits - 1)).contains(&number);
        if let Some(number) =
            numbers.iter().map(|bytes| i64::from_le_bytes(*bytes)).find(|&number| !fits(number))
        {
            return too_large(number);
        }
        let kept = if narrows { 4 } else { 8 };
        Ok(numbers.iter().flat_map(|bytes| &bytes[..kept]).copied().collect())
    }
}
