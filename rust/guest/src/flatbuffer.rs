//! Just enough of FlatBuffers to find a graph's inputs and outputs. `None` means a damaged file.
//!
//! virtio-accel's own parser refuses files that the device takes, such as those with padded constants.

#[derive(Clone, Copy)]
pub struct Table<'a> {
    file: &'a [u8],
    at: usize,
}

fn bytes_at<const N: usize>(file: &[u8], at: usize) -> Option<[u8; N]> {
    file.get(at..)?.first_chunk().copied()
}

fn word_at(file: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(bytes_at(file, at)?) as usize)
}

fn follow(file: &[u8], at: usize) -> Option<usize> {
    at.checked_add(word_at(file, at)?)
}

fn string_at(file: &[u8], reference: usize) -> Option<&[u8]> {
    let start = follow(file, reference)?;
    file.get(start..)?.get(4..)?.get(..word_at(file, start)?)
}

impl<'a> Table<'a> {
    pub fn root(file: &'a [u8]) -> Option<Self> {
        Some(Self { file, at: follow(file, 0)? })
    }

    /// `None` also if the field is left out.
    fn field(self, slot: usize) -> Option<usize> {
        let distance = i32::from_le_bytes(bytes_at(self.file, self.at)?);
        let vtable = self.at.checked_add_signed(-(distance as isize))?;
        let entry = |at: usize| Some(usize::from(u16::from_le_bytes(bytes_at(self.file, vtable + at)?)));
        let place = 4 + 2 * slot;
        let offset = if place < entry(0)? { entry(place)? } else { 0 };
        (offset != 0).then_some(self.at + offset)
    }

    /// Where each element of a vector of words or references lies.
    fn elements(self, slot: usize) -> Option<impl Iterator<Item = usize>> {
        let start = self.field(slot).and_then(|field| follow(self.file, field));
        let count = start.map_or(Some(0), |start| word_at(self.file, start))?;
        Some((1..=count).map(move |index| start.unwrap_or(0) + 4 * index))
    }

    pub fn word(self, slot: usize) -> Option<usize> {
        word_at(self.file, self.field(slot)?)
    }

    pub fn string(self, slot: usize) -> Option<&'a [u8]> {
        string_at(self.file, self.field(slot)?)
    }

    pub fn table(self, slot: usize) -> Option<Self> {
        Some(Self { at: follow(self.file, self.field(slot)?)?, ..self })
    }

    pub fn words(self, slot: usize) -> Option<Vec<usize>> {
        self.elements(slot)?.map(|at| word_at(self.file, at)).collect()
    }

    pub fn strings(self, slot: usize) -> Option<Vec<&'a [u8]>> {
        self.elements(slot)?.map(|at| string_at(self.file, at)).collect()
    }

    pub fn tables(self, slot: usize) -> Option<Vec<Self>> {
        self.elements(slot)?.map(|at| Some(Self { at: follow(self.file, at)?, ..self })).collect()
    }
}
