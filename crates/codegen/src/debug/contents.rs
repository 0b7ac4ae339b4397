//! Names for what a register, a slot or a variable holds. Two that hold the same content hold the same bits.

use std::rc::Rc;

use limpid_debuginfo::Operand;
use limpid_ir::Md;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A content, and how many of its low bytes a place holds or a variable needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub(super) struct Held(u32);

const WIDTH_BITS: u32 = 3;
const TAG_SHIFT: u32 = 30;
const FIXED: u32 = 1;
const DERIVED: u32 = 2;
/// Contents that instructions and joins make are numbered below this.
pub(super) const MADE_LIMIT: usize = 1 << (TAG_SHIFT - WIDTH_BITS);

/// The logarithm of a number of bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(super) struct Width(u8);

impl Width {
    pub const WORD: Width = Width(3);
    pub const WHOLE: Width = Width(7);

    pub fn of_bytes(bytes: u64) -> Width {
        Width(bytes.clamp(1, 128).next_power_of_two().ilog2() as u8)
    }
}

impl Held {
    pub const UNKNOWN: Held = Held(0);

    /// Something that the code made. Numbers start at one.
    #[inline]
    pub fn made(number: usize, width: Width) -> Held {
        Held((number as u32) << WIDTH_BITS | u32::from(width.0))
    }

    fn tagged(tag: u32, index: usize) -> Held {
        Held(tag << TAG_SHIFT | (index as u32) << WIDTH_BITS)
    }

    #[inline]
    fn index_if(self, tag: u32) -> Option<usize> {
        (self.0 >> TAG_SHIFT == tag).then_some(self.content() as usize % MADE_LIMIT)
    }

    #[inline]
    pub fn content(self) -> u32 {
        self.0 >> WIDTH_BITS
    }

    #[inline]
    pub fn is_known(self) -> bool {
        self.content() != 0
    }

    #[inline]
    pub fn width(self) -> Width {
        Width(self.0 as u8 % (1 << WIDTH_BITS))
    }

    #[inline]
    pub fn with_width(self, width: Width) -> Held {
        if self.is_known() { Held(self.content() << WIDTH_BITS | u32::from(width.0)) } else { Held::UNKNOWN }
    }

    /// Whether a place that holds this has all that a variable needs.
    #[inline]
    pub fn provides(self, needed: Held) -> bool {
        self.content() == needed.content() && self.width() >= needed.width()
    }
}

/// What is done to a variable's operands to get its value.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) struct Formula {
    pub expression: Option<Md>,
    pub is_address: bool,
}

/// A variable's value that is more than one plain content.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Derived {
    pub formula: Formula,
    pub operands: SmallVec<[Held; 4]>,
}

#[derive(Default)]
pub(super) struct Contents {
    /// Constants and addresses, which need no place.
    fixed: Vec<Operand>,
    fixed_ids: FxHashMap<Operand, Held>,
    derived: Vec<Derived>,
    derived_ids: FxHashMap<Derived, Held>,
}

impl Contents {
    pub fn fixed(&mut self, operand: Operand, width: Width) -> Held {
        let held = self.fixed_ids.entry(operand).or_insert_with(|| {
            self.fixed.push(operand);
            Held::tagged(FIXED, self.fixed.len() - 1)
        });
        held.with_width(width)
    }

    /// An integer as a register holds it, so that a variable and a register given the same number match.
    pub fn integer(&mut self, number: i64, bytes: u64, width: Width) -> Held {
        let bits = if bytes <= 4 { u64::from(number as u32) } else { number as u64 };
        self.fixed(Operand::Constant { words: [bits, 0], bytes: 8 }, width)
    }

    pub fn derived(&mut self, derived: Derived) -> Held {
        if !derived.operands.iter().all(|operand| operand.is_known()) {
            return Held::UNKNOWN;
        }
        *self.derived_ids.entry(derived).or_insert_with_key(|derived| {
            self.derived.push(derived.clone());
            Held::tagged(DERIVED, self.derived.len() - 1)
        })
    }

    #[inline]
    pub fn as_fixed(&self, held: Held) -> Option<Operand> {
        held.index_if(FIXED).map(|index| self.fixed[index])
    }

    #[inline]
    pub fn as_derived(&self, held: Held) -> Option<&Derived> {
        held.index_if(DERIVED).map(|index| &self.derived[index])
    }
}

pub(super) const CHUNK: usize = 64;
pub(super) type Chunk = [Held; CHUNK];

/// What every cell holds. Copies share the chunks that they have not changed, so a block costs little more than
/// what it touches.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct State {
    pub chunks: Vec<Rc<Chunk>>,
}

impl State {
    pub fn unknown(cell_count: usize) -> State {
        let shared = Rc::new([Held::UNKNOWN; CHUNK]);
        State { chunks: vec![shared; cell_count.div_ceil(CHUNK)] }
    }

    #[inline]
    pub fn get(&self, cell: u32) -> Held {
        self.chunks[cell as usize / CHUNK][cell as usize % CHUNK]
    }

    /// Gives back what the cell held.
    #[inline]
    pub fn set(&mut self, cell: u32, held: Held) -> Held {
        let old = self.get(cell);
        if old != held {
            Rc::make_mut(&mut self.chunks[cell as usize / CHUNK])[cell as usize % CHUNK] = held;
        }
        old
    }
}
