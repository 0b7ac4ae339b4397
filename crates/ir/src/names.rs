//! The names of a function's instructions or blocks, in one buffer.

/// Costs nothing while nothing has a name, as in most bitcode.
#[derive(Clone, Default)]
pub(crate) struct Names {
    bytes: Vec<u8>,
    /// By index, the start and the length of the name. No name is empty.
    places: Vec<(u32, u32)>,
}

impl Names {
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let &(start, length) = self.places.get(index).filter(|place| place.1 != 0)?;
        Some(&self.bytes[start as usize..][..length as usize])
    }

    /// A name that would take the buffer past 4 GiB is left out, and its owner then goes by a number.
    #[inline]
    pub fn set(&mut self, index: usize, name: &[u8]) {
        if u32::try_from(self.bytes.len() + name.len()).is_ok() {
            self.places.resize(self.places.len().max(index + 1), (0, 0));
            self.places[index] = (self.bytes.len() as u32, name.len() as u32);
            self.bytes.extend_from_slice(name);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (0..self.places.len()).filter_map(|index| Some((index, self.get(index)?)))
    }
}
