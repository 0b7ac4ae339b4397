//! The table of a function's local names.
//!
//! Reading a large function is mostly looking names up, so the part that is searched is kept small enough for the cache.

use std::borrow::Cow;
use std::hash::Hasher;

use hashbrown::HashTable;
use limpid_ir::{Block, Inst};
use rustc_hash::{FxHashMap, FxHasher};

use super::lexer::Name;

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Value(Inst),
    Block(Block),
}

#[derive(Clone, Copy)]
pub(super) struct Local {
    pub meaning: Meaning,
    pub is_defined: bool,
}

/// Higher numbers are hashed, so that a large number claims no memory.
const DENSE_NUMBERS: u32 = 1 << 20;

#[derive(Default)]
pub(super) struct Locals {
    low_numbers: Vec<Option<Local>>,
    high_numbers: FxHashMap<u32, Option<Local>>,
    /// The hash of each name, and its index in `named`.
    table: HashTable<(u32, u32)>,
    /// Each name's end in `names`, where the next starts.
    named: Vec<(usize, Option<Local>)>,
    names: Vec<u8>,
}

/// The table takes its bucket from the low bits and a tag from the high ones.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Locals {
    #[inline]
    pub fn slot(&mut self, name: Name<'_>) -> &mut Option<Local> {
        match name {
            Name::Number(number @ ..DENSE_NUMBERS) => {
                if self.low_numbers.len() <= number as usize {
                    self.low_numbers.resize((number as usize + 1).next_power_of_two().max(64), None);
                }
                &mut self.low_numbers[number as usize]
            }
            Name::Number(number) => self.high_numbers.entry(number).or_default(),
            _ => self.named_slot(name.text()),
        }
    }

    fn named_slot(&mut self, name: Cow<'_, [u8]>) -> &mut Option<Local> {
        // Names that are read together often differ only in a last digit, and then land side by side.
        let ((&last, stem), mut hasher) = (name.split_last().unwrap_or((&0, &[])), FxHasher::default());
        hasher.write(stem);
        let (hash, named) =
            ((hasher.finish() as u32).wrapping_add(u32::from(last) << 25 | u32::from(last)), &self.named);
        let is_same = |&(other, index): &(u32, u32)| {
            let start = || index.checked_sub(1).map_or(0, |earlier| named[earlier as usize].0);
            other == hash && self.names[start()..named[index as usize].0] == *name
        };
        let entry = self.table.entry(spread(hash), is_same, |entry| spread(entry.0));
        let index = entry.or_insert((hash, named.len() as u32)).get().1 as usize;
        if index == self.named.len() {
            self.names.extend_from_slice(&name);
            self.named.push((self.names.len(), None));
        }
        &mut self.named[index].1
    }
}
