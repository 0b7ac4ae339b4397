//! Value numbering over registers, slots and variables alike.
//!
//! Where paths join, cells that agree with each other on every path get one new content between them. A variable that
//! has different values on two paths thus stays known exactly if some place has the same values. Loops are assumed to
//! change nothing until a round over them shows otherwise.
//!
//! A content stands for the last time that its instruction or join ran. No cell can still hold an earlier one, because
//! the first path to reach that point had none.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use limpid_ir::EntityRef;
use limpid_mir::{Block, Cfg, Function, Reg};
use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;

use super::contents::{CHUNK, Contents, Derived, Held, State, Width};
use super::events::{Event, Naming, Program, REGISTER_CELLS};
use super::variables::{Source, Variables};

/// If loops have not settled after this many rounds, the last assumes that they change everything.
const ROUNDS: usize = 24;

/// Runs events on a state.
pub(super) struct Machine<'a> {
    pub program: &'a Program,
    pub variables: &'a Variables,
    pub contents: Contents,
    /// What each virtual register with one definition means.
    meanings: Vec<Held>,
}

/// The register whose content on entry to the function this is.
pub(super) fn entry_register(held: Held) -> Option<Reg> {
    (1..=REGISTER_CELLS).contains(&held.content()).then(|| Reg::from_index(held.content() as usize - 1))
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program, variables: &'a Variables, contents: Contents) -> Self {
        // A variable may be assigned a value before the code computes it, if that code has been sunk.
        let mut meanings = vec![Held::UNKNOWN; program.namings.len()];
        for (index, pair) in program.events.windows(2).enumerate() {
            if let (Event::Define(defined, width), Event::Name { name, cell, .. }) = (pair[0].0, pair[1].0)
                && defined == cell
            {
                meanings[name.index()] = Held::made(1 + REGISTER_CELLS as usize + index, width);
            }
        }
        Machine { program, variables, contents, meanings }
    }

    fn cell_count(&self) -> usize {
        self.program.first_part_cell as usize + self.variables.parts.len()
    }

    /// Runs one event, and tells `changed` of each cell that it changes, with what that held before.
    #[inline]
    pub fn step(&mut self, index: u32, state: &mut State, mut changed: impl FnMut(u32, Held)) {
        let fresh = |width| Held::made((1 + REGISTER_CELLS + index) as usize, width);
        let mut set = |state: &mut State, cell, held| match state.set(cell, held) {
            old if old == held => {}
            old => changed(cell, old),
        };
        match self.program.events[index as usize].0 {
            Event::Define(cell, width) => set(state, cell, fresh(width)),
            Event::Load(cell, held) => set(state, cell, held),
            Event::Copy { to, from, width } => {
                if !state.get(from).is_known() {
                    set(state, from, fresh(width));
                }
                let held = state.get(from);
                set(state, to, held.with_width(width.min(held.width())));
            }
            Event::Clobber(registers) => (registers & self.program.registers)
                .iter()
                .for_each(|reg| set(state, reg.index() as u32, Held::UNKNOWN)),
            Event::Name { name, cell, width } => {
                if !state.get(cell).is_known() || state.get(cell).width() < width {
                    set(state, cell, fresh(width));
                }
                match self.program.namings[name.index()] {
                    Naming::InCell(own) => set(state, own, state.get(cell).with_width(width)),
                    _ => self.meanings[name.index()] = state.get(cell),
                }
            }
            Event::Assign(index) => {
                let assignment = &self.variables.assignments[index as usize];
                let mut operands = assignment.sources.iter().map(|&source| match source {
                    Source::Fixed(held) => held,
                    Source::Named(name, width) => match self.program.namings[name.index()] {
                        Naming::InCell(cell) => state.get(cell).with_width(width),
                        _ => self.meanings[name.index()].with_width(width),
                    },
                });
                let held = match assignment.formula {
                    Some(formula) if operands.len() > 0 => {
                        self.contents.derived(Derived { formula, operands: operands.collect() })
                    }
                    _ => operands.next().unwrap_or(Held::UNKNOWN),
                };
                for part in &self.variables.parts[assignment.part as usize].overlapping {
                    set(state, self.program.first_part_cell + part, Held::UNKNOWN);
                }
                set(state, self.program.first_part_cell + assignment.part, held);
            }
            Event::Call(_) => {}
        }
    }
}

/// What every cell holds on entry to each reachable block.
pub(super) fn solve(func: &Function, machine: &mut Machine<'_>) -> Vec<Option<State>> {
    let order = limpid_graph::reverse_postorder(func);
    let mut positions = vec![usize::MAX; func.blocks.len()];
    order.iter().enumerate().for_each(|(position, block)| positions[block.index()] = position);
    let mut initial = State::unknown(machine.cell_count());
    let nothing = initial.clone();
    machine
        .program
        .registers
        .iter()
        .for_each(|reg| _ = initial.set(reg.index() as u32, Held::made(1 + reg.index(), Width::WHOLE)));

    let (mut entries, mut exits) = (vec![None::<State>; func.blocks.len()], vec![None::<State>; func.blocks.len()]);
    let mut classes = FxHashMap::default();
    let (mut stretches, mut round) = (stretches(func, &order, &positions).peekable(), 0);
    while let Some(&stretch) = stretches.peek() {
        let mut is_settled = true;
        for &block in stretch {
            let is_backward = |from: Block, to: Block| positions[from.index()] >= positions[to.index()];
            let incoming = func
                .predecessors(block)
                .iter()
                .filter_map(|&from| Some((exits[from.index()].as_ref()?, is_backward(from, block))));
            let incoming: SmallVec<[_; 4]> =
                (block == order[0]).then_some((&initial, false)).into_iter().chain(incoming).collect();
            let mut state = match incoming[..] {
                [(only, _)] => only.clone(),
                _ if round == ROUNDS && incoming.iter().any(|edge| edge.1) => nothing.clone(),
                _ => {
                    let place_count = machine.program.place_count();
                    let first_content = 1
                        + REGISTER_CELLS as usize
                        + machine.program.events.len()
                        + block.index() * place_count as usize;
                    let previous = entries[block.index()].as_ref();
                    classes.clear();
                    Join { incoming: &incoming, previous, place_count, first_content, classes: &mut classes }
                        .run(&mut machine.contents)
                }
            };
            drop(incoming);
            entries[block.index()] = Some(state.clone());
            machine.program.of_block[block.index()]
                .clone()
                .for_each(|event| machine.step(event, &mut state, |_, _| {}));
            if is_settled && func.successors(block).iter().any(|&to| is_backward(block, to)) {
                is_settled = exits[block.index()].as_ref() == Some(&state);
            }
            exits[block.index()] = Some(state);
        }
        round += 1;
        if is_settled || round > ROUNDS {
            (_, round) = (stretches.next(), 0);
        }
    }
    entries
}

/// Cuts the order wherever no edge leads back across the cut, so that each stretch can be settled on its own.
fn stretches<'a>(func: &'a Function, order: &'a [Block], positions: &'a [usize]) -> impl Iterator<Item = &'a [Block]> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, mut last) = (end, end);
        while end <= last {
            let sources = func.predecessors(*order.get(end)?).iter().map(|from| positions[from.index()]);
            last = sources.filter(|&position| position < order.len()).fold(last, usize::max);
            end += 1;
        }
        Some(&order[start..end])
    })
}

struct Join<'a> {
    /// The state on each edge, and whether the edge closes a loop, so that its state is from the round before.
    incoming: &'a [(&'a State, bool)],
    /// The result of this join in the round before.
    previous: Option<&'a State>,
    place_count: u32,
    /// The number of the content that this join makes for cell zero.
    first_content: usize,
    /// The places that differ between edges: by a hash of what they hold on each, the first that holds that.
    classes: &'a mut FxHashMap<u64, u32>,
}

impl Join<'_> {
    fn run(mut self, contents: &mut Contents) -> State {
        let forward = self.incoming.iter().find(|edge| !edge.1).expect("an earlier block leads here").0;
        let mut result = forward.clone();
        for (index, chunk) in forward.chunks.iter().enumerate() {
            let mut differing = 0u64;
            for (other, _) in self.incoming.iter().filter(|(other, _)| !Rc::ptr_eq(&other.chunks[index], chunk)) {
                let pairs = chunk.iter().zip(other.chunks[index].iter()).enumerate();
                differing |= pairs
                    .fold(0, |bits, (bit, (ours, theirs))| bits | u64::from(ours != theirs && ours.is_known()) << bit);
            }
            while differing != 0 {
                let cell = (index * CHUNK) as u32 + differing.trailing_zeros();
                differing &= differing - 1;
                result.set(cell, self.cell(cell, forward.get(cell), contents));
            }
            // Sharing a chunk with one more state spares later joins a comparison.
            if let Some((same, _)) = self.incoming.iter().find(|(other, _)| {
                Rc::strong_count(&result.chunks[index]) == 1 && other.chunks[index] == result.chunks[index]
            }) {
                result.chunks[index] = same.chunks[index].clone();
            }
        }
        result
    }

    fn cell(&mut self, cell: u32, first: Held, contents: &mut Contents) -> Held {
        let values = self.incoming.iter().map(|(state, _)| state.get(cell));
        if !values.clone().all(Held::is_known) {
            return Held::UNKNOWN;
        }
        // A place has no more than it has on every edge. A variable needs as much as it needs on any.
        let (is_place, widths) = (cell < self.place_count, values.clone().map(Held::width));
        let width = if is_place { widths.min() } else { widths.max() }.unwrap_or(Width::WHOLE);
        let before = self.previous.map(|previous| previous.get(cell).content());
        let agrees = |&(state, is_backward): &(&State, bool)| {
            let content = state.get(cell).content();
            content == first.content() || (is_backward && Some(content) == before)
        };
        if self.incoming.iter().all(agrees) {
            return first.with_width(width);
        }
        if is_place {
            let class = *self.classes.entry(hash(values.clone())).or_insert(cell);
            return self.made(if self.holds(class, values) { class } else { cell }, width);
        }
        let Some(derived) = contents.as_derived(first) else { return self.find(values, width) };
        let is_alike =
            |other: &Derived| other.formula == derived.formula && other.operands.len() == derived.operands.len();
        let Some(all): Option<SmallVec<[_; 4]>> =
            values.map(|held| contents.as_derived(held).filter(|other| is_alike(other))).collect()
        else {
            return Held::UNKNOWN;
        };
        let operands = derived.operands.iter().enumerate().map(|(index, &ours)| {
            let values = all.iter().map(|derived| derived.operands[index]);
            let width = values.clone().map(Held::width).fold(ours.width(), Width::max);
            if values.clone().all(|held| held.content() == ours.content()) {
                ours.with_width(width)
            } else {
                self.find(values, width)
            }
        });
        let joined = Derived { formula: derived.formula, operands: operands.collect() };
        drop(all);
        contents.derived(joined)
    }

    fn made(&self, class: u32, width: Width) -> Held {
        Held::made(self.first_content + class as usize, width)
    }

    fn holds(&self, place: u32, values: impl Iterator<Item = Held>) -> bool {
        self.incoming.iter().zip(values).all(|((state, _), held)| state.get(place).content() == held.content())
    }

    /// The content of the places that hold these values, one on each edge.
    fn find(&self, values: impl Iterator<Item = Held> + Clone, width: Width) -> Held {
        let class = self.classes.get(&hash(values.clone())).filter(|&&class| self.holds(class, values));
        class.map_or(Held::UNKNOWN, |&class| self.made(class, width))
    }
}

fn hash(values: impl Iterator<Item = Held>) -> u64 {
    let mut hasher = FxHasher::default();
    values.for_each(|held| held.content().hash(&mut hasher));
    hasher.finish()
}
