//! An append-only table that many threads can read and extend.

use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, PoisonError};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

pub(crate) struct Interner<T> {
    items: boxcar::Vec<T>,
    index: Mutex<HashTable<u32>>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { items: boxcar::Vec::new(), index: Mutex::default() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    /// A table whose id 0 is `first`.
    pub fn starting_with(first: T) -> Self {
        let table = Self::default();
        table.intern(first);
        table
    }

    /// The id of the equal item, added if it is new.
    pub fn intern(&self, item: T) -> u32 {
        let hash = FxBuildHasher.hash_one(&item);
        let mut index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&id) = index.find(hash, |&id| *self.get(id) == item) {
            return id;
        }
        let id = self.push(item);
        index.insert_unique(hash, id, |&id| FxBuildHasher.hash_one(self.get(id)));
        id
    }

    /// Adds an item with an identity of its own, which `intern` never returns.
    pub fn push(&self, item: T) -> u32 {
        self.items.push(item) as u32
    }

    #[inline]
    pub fn get(&self, id: u32) -> &T {
        &self.items[id as usize]
    }

    /// Only for items added by `push`: changing an interned one would corrupt the index.
    pub fn get_mut(&mut self, id: u32) -> &mut T {
        self.items.get_mut(id as usize).expect("ids come from this table")
    }

    pub fn len(&self) -> usize {
        self.items.count()
    }
}
