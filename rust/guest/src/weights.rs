//! The safetensors file of a split model, read a piece at a time so that a small guest can run a large model.

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{Error, Result, TensorInfo};

const LENGTH_BYTES: u64 = 8;
const MAX_HEADER_BYTES: u64 = 16 << 20;

pub struct Weight {
    pub info: TensorInfo,
    checksum: u32,
    offset: u64,
}

pub struct Weights {
    pub tensors: Vec<Weight>,
    path: PathBuf,
    file: File,
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::new(format!("cannot use the weights in {path:?}: {cause}"))
}

/// The header, and where the data starts.
fn read_header(file: &File) -> Option<(Value, u64)> {
    let mut length = [0; LENGTH_BYTES as usize];
    file.read_exact_at(&mut length, 0).ok()?;
    let length = Some(u64::from_le_bytes(length)).filter(|&length| length <= MAX_HEADER_BYTES)?;
    let mut text = vec![0; length as usize];
    file.read_exact_at(&mut text, LENGTH_BYTES).ok()?;
    Some((serde_json::from_slice(&text).ok()?, LENGTH_BYTES + length))
}

impl Weights {
    /// `wanted` has each tensor with its checksum.
    pub fn open(path: PathBuf, wanted: Vec<(TensorInfo, u32)>) -> Result<Self> {
        let missing = |cause| Error::file("read", &path, cause).during("the model's weights are missing");
        let file = File::open(&path).map_err(missing)?;
        let size = file.metadata().map_err(missing)?.len();
        let (header, start) =
            read_header(&file).ok_or_else(|| unusable(&path, "it is not a safetensors file"))?;
        let version = &header["__metadata__"]["tosavk_version"];
        if !version.is_null() && version != "1" {
            return Err(unusable(&path, format!("it has version {version}, and this release reads 1")));
        }

        let mut tensors = Vec::new();
        for (info, checksum) in wanted {
            let entry =
                header.get(&info.name).ok_or_else(|| unusable(&path, format!("it lacks {:?}", info.name)))?;
            // The format has no INT4, so that is a row of bytes.
            let shape = if info.dtype.name() == "int4" { json!([info.bytes]) } else { json!(info.shape) };
            if entry["dtype"] != info.dtype.safetensors() || entry["shape"] != shape {
                return Err(unusable(
                    &path,
                    format!("it does not have {info}, so it was written for another model"),
                ));
            }
            let bounds = entry["data_offsets"][0].as_u64().zip(entry["data_offsets"][1].as_u64());
            let (begin, _) = bounds
                .filter(|&(begin, end)| {
                    end.checked_sub(begin) == Some(info.bytes) && end.saturating_add(start) <= size
                })
                .ok_or_else(|| unusable(&path, format!("it is cut short or damaged at {:?}", info.name)))?;
            tensors.push(Weight { info, checksum, offset: start + begin });
        }
        Ok(Self { tensors, path, file })
    }

    /// Gives `take` each piece with its offset. Only at the end is it known that they were the right ones.
    pub fn stream(
        &self,
        weight: &Weight,
        piece_bytes: usize,
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut piece = vec![0; weight.info.bytes.min(piece_bytes as u64) as usize];
        let mut checksum = crc32fast::Hasher::new();
        for offset in (0..weight.info.bytes).step_by(piece_bytes) {
            let piece = &mut piece[..(weight.info.bytes - offset).min(piece_bytes as u64) as usize];
            self.file
                .read_exact_at(piece, weight.offset + offset)
                .map_err(|cause| unusable(&self.path, cause))?;
            checksum.update(piece);
            take(offset, piece)?;
        }
        if checksum.finalize() == weight.checksum {
            return Ok(());
        }
        let name = &weight.info.name;
        Err(unusable(
            &self.path,
            format!("its {name:?} has other values, so it is damaged or of another model"),
        ))
    }
}
