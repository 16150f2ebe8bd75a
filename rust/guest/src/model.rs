//! A .tosa file as a guest needs to know it. Whether the graph is valid is for the device to say.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use crate::flatbuffer::Table;
use crate::weights::Weights;
use crate::{DType, Error, Result, TensorInfo};

// The slots of fields in TOSA's schema.
const FILE_REGIONS: usize = 1;
const REGION_NAME: usize = 0;
const REGION_BLOCKS: usize = 1;
const BLOCK_NAME: usize = 0;
const BLOCK_OPERATORS: usize = 1;
const BLOCK_TENSORS: usize = 2;
const BLOCK_INPUTS: usize = 3;
const BLOCK_OUTPUTS: usize = 4;
const OPERATOR_INPUTS: usize = 3;
const OPERATOR_LOCATION: usize = 5;
const LOCATION_TEXT: usize = 0;
const TENSOR_NAME: usize = 0;
const TENSOR_SHAPE: usize = 1;
const TENSOR_TYPE: usize = 2;

/// A TOSA graph, with its weights if it is split.
pub struct Model {
    pub(crate) graph: Vec<u8>,
    pub(crate) weights: Option<Weights>,
    inputs: Vec<TensorInfo>,
    outputs: Vec<TensorInfo>,
}

/// An input or output, with what tosavk has noted beside it.
struct Port {
    info: TensorInfo,
    marks: Vec<String>,
}

impl Model {
    /// Reads a .tosa file. The weights of a split one are in the file of its name and `.safetensors`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let graph = fs::read(path).map_err(|cause| Error::file("read", path, cause))?;
        if graph.get(4..8) != Some(b"TOSA") {
            return Err(Error::new(format!(
                "{path:?} is not a TOSA file; `tosavk convert` makes one on the host"
            )));
        }
        let [input_ports, output_ports] = read_ports(&graph)
            .ok_or_else(|| Error::new(format!("{path:?} is damaged, or has an unknown type")))?;

        let (mut inputs, mut outputs, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for port in input_ports {
            match port.apply_marks()? {
                (info, Some(checksum)) => weights.push((info, checksum)),
                (info, None) if weights.is_empty() => inputs.push(info),
                _ => return Err(Error::new(format!("the weights of {path:?} are not its last inputs"))),
            }
        }
        for port in output_ports {
            outputs.push(port.apply_marks()?.0);
        }
        let mut beside = path.as_os_str().to_owned();
        beside.push(".safetensors");
        let weights = (!weights.is_empty()).then(|| Weights::open(beside.into(), weights)).transpose()?;
        Ok(Self { graph, weights, inputs, outputs })
    }

    /// In graph order, without the weights.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.inputs
    }

    /// In graph order.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.outputs
    }
}

impl Port {
    /// With its checksum if it is a weight.
    fn apply_marks(self) -> Result<(TensorInfo, Option<u32>)> {
        let (mut info, mut checksum) = (self.info, None);
        for mark in self.marks {
            if let Some(dtype) =
                mark.strip_prefix("tosavk-type:1:").and_then(|name| info.dtype.unsigned(name))
            {
                info.dtype = dtype;
            } else if let Some(Ok(sum)) =
                mark.strip_prefix("tosavk-weight:1:").map(|hex| u32::from_str_radix(hex, 16))
            {
                checksum = Some(sum);
            } else {
                let name = info.name;
                return Err(Error::new(format!(
                    "tensor {name:?} has the mark {mark:?}, which this release does not know"
                )));
            }
        }
        Ok((info, checksum))
    }
}

/// As the device chooses it: the first of the region "main", the block of that name, or else the first of
/// all.
fn entry_block(file: &[u8]) -> Option<Table<'_>> {
    let mut blocks = Vec::new();
    for region in Table::root(file)?.tables(FILE_REGIONS)? {
        match region.tables(REGION_BLOCKS)?[..] {
            [first, ..] if region.string(REGION_NAME) == Some(b"main") => return Some(first),
            ref others => blocks.extend_from_slice(others),
        }
    }
    blocks.iter().find(|block| block.string(BLOCK_NAME) == Some(b"main")).or(blocks.first()).copied()
}

/// The inputs, and the outputs.
fn read_ports(file: &[u8]) -> Option<[Vec<Port>; 2]> {
    let block = entry_block(file)?;
    let named = |tensor: Table<'_>| Some(tensor.string(TENSOR_NAME)?.to_vec());
    let tensors: HashMap<_, _> = block
        .tables(BLOCK_TENSORS)?
        .into_iter()
        .filter_map(|tensor| Some((named(tensor)?, tensor)))
        .collect();

    let mut marks: HashMap<&[u8], Vec<String>> = HashMap::new();
    for operator in block.tables(BLOCK_OPERATORS)? {
        let text = operator.table(OPERATOR_LOCATION).and_then(|location| location.string(LOCATION_TEXT));
        if let Some(text) =
            text.filter(|text| text.starts_with(b"tosavk-type:") || text.starts_with(b"tosavk-weight:"))
        {
            let marked = *operator.strings(OPERATOR_INPUTS)?.first()?;
            marks.entry(marked).or_default().push(String::from_utf8_lossy(text).into_owned());
        }
    }

    let port = |name: &[u8]| {
        let tensor = tensors.get(name)?;
        let (dtype, shape) = (DType::from_code(tensor.word(TENSOR_TYPE)?)?, tensor.words(TENSOR_SHAPE)?);
        let info = TensorInfo {
            name: String::from_utf8_lossy(name).into_owned(),
            dtype,
            bytes: dtype.bytes(&shape)?,
            shape,
        };
        Some(Port { info, marks: marks.get(name).cloned().unwrap_or_default() })
    };
    let ports = |slot| block.strings(slot)?.into_iter().map(port).collect::<Option<Vec<_>>>();
    Some([ports(BLOCK_INPUTS)?, ports(BLOCK_OUTPUTS)?])
}
