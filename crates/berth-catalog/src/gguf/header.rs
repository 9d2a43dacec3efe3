//! The header of a GGUF file: its metadata and its list of tensors. The weights after it are never read.

use std::io::{self, Read};

use serde_json::Value;

use crate::config::Object;
use crate::error::invalid;
use crate::{Error, Result};

pub(super) const MAGIC: [u8; 4] = *b"GGUF";

/// A header with the largest vocabularies takes about 15 MiB.
const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_KEYS: u64 = 4096;
const MAX_TENSORS: u64 = 200_000;
const MAX_DIMENSIONS: u32 = 4;
/// Longer text, such as a chat template, sizes nothing and is skipped.
const MAX_KEPT_TEXT_BYTES: u64 = 256;
/// A list that is longer than any model's layers is a tokenizer's, and only its length is kept.
const MAX_KEPT_LIST_ENTRIES: u64 = 1280;

const TEXT: u32 = 8;
const LIST: u32 = 9;

pub(super) struct Header {
    /// A list of text, or a very long list, is stored as its length.
    pub(super) metadata: Object,
    pub(super) tensors: Vec<Tensor>,
}

pub(super) struct Tensor {
    pub(super) name: String,
    pub(super) shape: Vec<u64>,
    pub(super) type_id: u32,
}

impl Tensor {
    pub(super) fn weights(&self) -> f64 {
        self.shape.iter().map(|length| *length as f64).product()
    }
}

impl Header {
    pub(super) fn read(file: impl Read) -> Result<Self> {
        let mut reader = Reader(file.take(MAX_HEADER_BYTES));
        if reader.bytes()? != MAGIC {
            return Err(invalid!("this is no GGUF file: it does not start with `GGUF`; download it again"));
        }
        let version = reader.u32()?;
        if !(2..=3).contains(&version) {
            return Err(invalid!(
                "the GGUF file has version {version}, and berth reads 2 and 3; {BY_CONFIG}"
            ));
        }
        let tensor_count = reader.count("tensors", MAX_TENSORS)?;
        let key_count = reader.count("keys", MAX_KEYS)?;
        let mut metadata = Object::new();
        for _ in 0..key_count {
            let (key, kind) = (reader.text()?, reader.u32()?);
            metadata.insert(key, reader.value(kind)?);
        }
        let tensors = (0..tensor_count).map(|_| reader.tensor()).collect::<Result<_>>()?;
        Ok(Self { metadata, tensors })
    }
}

/// The remedy for a GGUF file that cannot be sized.
pub(super) const BY_CONFIG: &str =
    "give --model the model's config.json or Hugging Face id, and its GGUF type as --weight-dtype";

fn damaged(cause: impl std::fmt::Display) -> Error {
    invalid!("the GGUF header is damaged: {cause}; download the file again, or {BY_CONFIG}")
}

/// Reads the format's little-endian values.
struct Reader<R>(io::Take<R>);

impl<R: Read> Reader<R> {
    fn failure(&self, error: &io::Error) -> Error {
        match error.kind() {
            _ if self.0.limit() == 0 => damaged(format_args!("it is over {} MiB", MAX_HEADER_BYTES >> 20)),
            io::ErrorKind::UnexpectedEof => damaged("the file ends inside it"),
            _ => invalid!("cannot read the file: {error}"),
        }
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map_err(|error| self.failure(&error))?;
        Ok(bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn count(&mut self, things: &str, most: u64) -> Result<u64> {
        match self.u64()? {
            count if count > most => {
                Err(damaged(format_args!("it lists {count} {things}, and the limit is {most}")))
            }
            count => Ok(count),
        }
    }

    /// Copies the next `length` bytes to `sink`.
    fn copy(&mut self, length: u64, sink: &mut impl io::Write) -> Result<()> {
        match io::copy(&mut self.0.by_ref().take(length), sink) {
            Ok(copied) if copied == length => Ok(()),
            Ok(_) => Err(self.failure(&io::ErrorKind::UnexpectedEof.into())),
            Err(error) => Err(self.failure(&error)),
        }
    }

    fn text(&mut self) -> Result<String> {
        let length = self.count("bytes of text", MAX_HEADER_BYTES)?;
        let mut kept = Vec::new();
        if length <= MAX_KEPT_TEXT_BYTES {
            self.copy(length, &mut kept)?;
        } else {
            self.copy(length, &mut io::sink())?;
        }
        Ok(String::from_utf8_lossy(&kept).into_owned())
    }

    fn value(&mut self, kind: u32) -> Result<Value> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            TEXT => self.text()?.into(),
            LIST => self.list()?,
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(damaged(format_args!("{kind} is no type of value"))),
        })
    }

    fn list(&mut self) -> Result<Value> {
        let (kind, length) = (self.u32()?, self.count("entries", MAX_HEADER_BYTES)?);
        if kind == LIST {
            return Err(damaged("it has a list of lists"));
        }
        if kind != TEXT && length <= MAX_KEPT_LIST_ENTRIES {
            return (0..length).map(|_| self.value(kind)).collect();
        }
        (0..length).try_for_each(|_| self.value(kind).map(drop))?;
        Ok(length.into())
    }

    fn tensor(&mut self) -> Result<Tensor> {
        let (name, dimensions) = (self.text()?, self.u32()?);
        if dimensions > MAX_DIMENSIONS {
            return Err(damaged(format_args!("a tensor has {dimensions} dimensions")));
        }
        let shape = (0..dimensions).map(|_| self.u64()).collect::<Result<_>>()?;
        let (type_id, _offset) = (self.u32()?, self.u64()?);
        Ok(Tensor { name, shape, type_id })
    }
}
