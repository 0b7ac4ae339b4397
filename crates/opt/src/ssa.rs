//! Restores SSA form for one value that has several definitions.
//!
//! The work is bounded by the blocks between the definitions and the uses, and needs no dominator tree.
//! Every join there gets a tentative phi, and those with one distinct input drop out before any is made.

use limpid_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Value(Value),
    /// Whatever enters the block with this index in the region.
    Entry(usize),
}

struct Region<'d> {
    /// The value at the end of each defining block.
    definitions: &'d FxHashMap<Block, Value>,
    /// The blocks whose value on entry is needed, with what it is known to equal.
    blocks: Vec<(Block, Source)>,
    indices: FxHashMap<Block, usize>,
}

impl Region<'_> {
    fn at_entry(&mut self, block: Block) -> Source {
        Source::Entry(*self.indices.entry(block).or_insert_with(|| {
            self.blocks.push((block, Source::Entry(self.blocks.len())));
            self.blocks.len() - 1
        }))
    }

    fn at_end(&mut self, block: Block) -> Source {
        self.definitions.get(&block).copied().map_or_else(|| self.at_entry(block), Source::Value)
    }

    fn resolve(&mut self, start: Source) -> Source {
        let mut source = start;
        while let Source::Entry(index) = source
            && self.blocks[index].1 != source
        {
            source = self.blocks[index].1;
        }
        if let Source::Entry(index) = start {
            self.blocks[index].1 = source;
        }
        source
    }

    /// Makes the phis that `wanted` needs, and returns the values.
    fn solve(mut self, editor: &mut Editor<'_>, ty: Type, wanted: &[Source]) -> Vec<Value> {
        let (mut inputs, mut ends) = (Vec::new(), vec![0]);
        while let Some(&(block, _)) = self.blocks.get(ends.len() - 1) {
            inputs.extend(editor.predecessors(block).iter().map(|&source| self.at_end(source)));
            ends.push(inputs.len());
        }
        let mut open: Vec<usize> = (0..self.blocks.len()).rev().collect();
        let mut count = usize::MAX;
        while std::mem::replace(&mut count, open.len()) > open.len() {
            open.retain(|&index| {
                let mut sole = None;
                for &input in &inputs[ends[index]..ends[index + 1]] {
                    let input = self.resolve(input);
                    if input != Source::Entry(index) && *sole.get_or_insert(input) != input {
                        return true;
                    }
                }
                self.blocks[index].1 = sole.unwrap_or_else(|| Source::Value(editor.cx.undef(ty)));
                false
            });
        }
        let phis: Vec<Inst> = open.iter().map(|&index| editor.insert_empty_phi(self.blocks[index].0, ty)).collect();
        for (&index, &phi) in open.iter().zip(&phis) {
            self.blocks[index].1 = Source::Value(phi.into());
        }
        let mut value = |source| match self.resolve(source) {
            Source::Value(value) => value,
            Source::Entry(_) => unreachable!("every join has a value or a phi"),
        };
        for (&index, &phi) in open.iter().zip(&phis) {
            for (position, &input) in inputs[ends[index]..ends[index + 1]].iter().enumerate() {
                editor.set_operand(phi, position, value(input));
            }
        }
        wanted.iter().map(|&source| value(source)).collect()
    }
}

/// A point at which a value is wanted.
#[derive(Clone, Copy)]
pub(crate) enum Point {
    Entry(Block),
    End(Block),
}

/// The value at each of `points`, given its value at the end of some blocks.
pub(crate) fn values_at(
    editor: &mut Editor<'_>,
    ty: Type,
    definitions: &[(Block, Value)],
    points: &[Point],
) -> Vec<Value> {
    let definitions = &definitions.iter().copied().collect();
    let mut region = Region { definitions, blocks: Vec::new(), indices: FxHashMap::default() };
    let source = |point: &Point| match *point {
        Point::Entry(block) => region.at_entry(block),
        Point::End(block) => region.at_end(block),
    };
    let wanted: SmallVec<[Source; 8]> = points.iter().map(source).collect();
    region.solve(editor, ty, &wanted)
}

/// The value at the end of `block`. Every path to there must pass a definition.
pub(crate) fn value_at_end(editor: &mut Editor<'_>, ty: Type, definitions: &[(Block, Value)], block: Block) -> Value {
    match definitions {
        [(_, first), rest @ ..] if rest.iter().all(|other| other.1 == *first) => *first,
        _ => values_at(editor, ty, definitions, &[Point::End(block)])[0],
    }
}

/// Rewrites the uses of `inst` outside the blocks that are `settled`, now that `copies` define it too.
pub(crate) fn repair_uses(
    editor: &mut Editor<'_>,
    inst: Inst,
    copies: &[(Block, Value)],
    settled: impl Fn(Block) -> bool,
) {
    let (mut uses, mut points) = (Vec::new(), Vec::new());
    for at in editor.uses(inst) {
        let block = editor.use_block(at);
        if !settled(block) {
            uses.push(at);
            points.push(if editor.op(at.user) == Op::Phi { Point::End(block) } else { Point::Entry(block) });
        }
    }
    let Some(home) = editor.block_of(inst).filter(|_| !uses.is_empty()) else { return };
    let definitions = [copies, &[(home, inst.into())]].concat();
    for (at, value) in uses.into_iter().zip(values_at(editor, editor.ty(inst), &definitions, &points)) {
        editor.set_operand(at.user, at.index, value);
    }
}
