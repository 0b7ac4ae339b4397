//! A static control part: a region whose loops, branches and subscripts are affine, as a list of statements.
//!
//! A statement computes one expression and writes it to one place. An SSA value that passes between statements is
//! an array too, without dimensions. The def-use chains of every array are kept right by [`Scop::replace`], the
//! only way to change a statement.

use limpid_ir::{Inst, Type, Value};
use limpid_presburger::{Affine, Budget, Constraint, Set, System, Var};
use smallvec::SmallVec;

use crate::obstacle::Result;
use crate::polynomial::Polynomial;
use crate::region::Region;

pub type ArrayId = usize;
pub type LoopId = usize;
pub type NodeId = usize;
pub type PlaceId = usize;
/// Ids follow the order of the text.
pub type StatementId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ArrayKind {
    /// The program's memory, from this pointer on.
    Memory(Value),
    /// The result of an instruction, written once and read by its uses.
    Value(Inst),
    /// Written on the edges into the phi's block.
    Phi(Inst),
    /// What the code after the region receives for this instruction.
    ExitPhi(Inst),
    /// Storage of the new code, in elements of this type.
    Buffer(Type, u64),
    /// The registers of a tile.
    Accumulator,
}

#[derive(Clone, Debug)]
pub struct Array {
    pub kind: ArrayKind,
    /// The bytes between neighbours in each dimension, outermost first. The last is a constant.
    pub strides: Vec<Polynomial>,
    /// The bytes from the base to the element whose subscripts are zero.
    pub offset: Polynomial,
}

impl Array {
    pub fn new(kind: ArrayKind) -> Array {
        Array { kind, strides: Vec::new(), offset: Polynomial::default() }
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self.kind, ArrayKind::Memory(_) | ArrayKind::Buffer(..))
    }
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Element {
    pub array: ArrayId,
    /// `None` if they are not affine: the access may then touch any element.
    pub subscripts: Option<Vec<Affine>>,
    /// How many steps of the last dimension the access covers.
    pub width: i64,
}

impl Element {
    pub fn subscripts(&self) -> &[Affine] {
        self.subscripts.as_deref().unwrap_or_default()
    }

    pub fn map(&self, change: impl Fn(&Affine) -> Affine) -> Element {
        Element { subscripts: self.subscripts.as_ref().map(|all| all.iter().map(change).collect()), ..*self }
    }

    /// Adds to `system` what holds where this and `other`, of the same array, may share a byte.
    pub fn constrain_to_overlap(&self, other: &Element, system: &mut System) {
        let pairs = self.subscripts().iter().zip(other.subscripts());
        for (position, (own, others)) in pairs.enumerate() {
            if position + 1 < self.subscripts().len() || (self.width, other.width) == (1, 1) {
                system.add(Constraint::equal(own, others));
            } else {
                system.add(Constraint::less(own, &(others.clone() + other.width)));
                system.add(Constraint::less(others, &(own.clone() + self.width)));
            }
        }
    }

    /// Whether this and `other` may share a byte at some point of `domain`.
    pub fn may_overlap(&self, other: &Element, domain: &[System], budget: &Budget) -> Result<bool> {
        for part in domain.iter().filter(|_| self.array == other.array) {
            let mut system = part.clone();
            self.constrain_to_overlap(other, &mut system);
            if !system.is_empty(budget)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[derive(Clone, Debug)]
pub struct Access {
    pub element: Element,
    pub ty: Type,
    /// The load, store or call that gives the alignment, the type tag and the source line.
    pub origin: Option<Inst>,
    /// Computes the address if the subscripts are not affine.
    pub address: Option<NodeId>,
}

#[derive(Clone, Debug)]
pub enum Node {
    /// The value of one of the statement's reads.
    Read(usize),
    /// A constant, or a value from before the region.
    Fixed(Value),
    /// A phi that steps: an integer, or the bytes past a pointer.
    Induction { phi: Inst, base: Option<Value>, value: Polynomial },
    /// An instruction with other operands.
    Operation(Inst, SmallVec<[NodeId; 4]>),
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub place: PlaceId,
    /// Each comes after its operands.
    pub nodes: Vec<Node>,
    /// Conditions on data, with the values for which the statement runs. Each is computed only if those before hold.
    pub guards: Vec<(NodeId, bool)>,
    pub result: NodeId,
    pub reads: Vec<Access>,
    pub write: Access,
    /// Whether it must run even if nothing reads its result, since it may set `errno` or not return.
    pub has_effect: bool,
}

impl Statement {
    /// The reads, then the write.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.reads.iter().chain([&self.write])
    }

    pub fn accesses_mut(&mut self) -> impl Iterator<Item = &mut Access> {
        self.reads.iter_mut().chain([&mut self.write])
    }

    /// What the statement copies, if it does no more.
    pub fn copied(&self) -> Option<&Access> {
        if let Node::Read(read) = self.nodes[self.result] { Some(&self.reads[read]) } else { None }
    }

    pub fn operations(&self) -> impl Iterator<Item = Inst> + '_ {
        self.nodes.iter().filter_map(|node| if let Node::Operation(inst, _) = node { Some(*inst) } else { None })
    }

    pub fn operands(&self, node: NodeId) -> &[NodeId] {
        match &self.nodes[node] {
            Node::Operation(_, operands) => operands,
            Node::Read(read) => self.reads[*read].address.as_slice(),
            _ => &[],
        }
    }
}

/// A block or an edge of the region.
#[derive(Clone)]
pub struct Place {
    /// The loops around it, outermost first.
    pub loops: Vec<LoopId>,
    /// The iterations in which control comes here, if the guards hold. The parts are disjoint.
    pub domain: Set,
    pub guards: Vec<(Value, bool)>,
    pub predecessors: SmallVec<[PlaceId; 2]>,
}

pub struct Parameter {
    /// An integer, read as signed.
    pub value: Value,
    /// The parameter is the value without this many low bits.
    pub shift: u32,
    pub least: i64,
    pub greatest: i64,
    /// Whether the range is only assumed, and so must be checked.
    pub is_range_assumed: bool,
}

/// What the new code does before it starts, in order. If a condition fails, the original code runs instead.
pub enum Precondition {
    NonNegative {
        value: Polynomial,
        throughout: Set,
    },
    Unreached(Set),
    Reached(Set),
    /// Pairs of instances, one primed, that exist only where the new code is faster.
    Large(Set),
    /// Computes an instruction of the region whose result never changes.
    Hoist(Inst),
}

/// The statements that access an array, each once and in order.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Chain {
    /// A value's definition, a phi's incomings, or stores.
    pub writers: Vec<StatementId>,
    pub readers: Vec<StatementId>,
}

pub struct Scop {
    pub region: Region,
    pub places: Vec<Place>,
    pub parameters: Vec<Parameter>,
    pub arrays: Vec<Array>,
    pub preconditions: Vec<Precondition>,
    /// Each invariant instruction of the region that the model relies on, with the equal one that is hoisted.
    pub invariants: Vec<(Inst, Inst)>,
    /// For each loop, the phis that step.
    pub inductions: Vec<Vec<Node>>,
    /// The first value of each iterator that has an affine one.
    pub starts: Vec<(LoopId, Affine)>,
    statements: Vec<Option<Statement>>,
    chains: Vec<Chain>,
}

impl Scop {
    pub fn new(region: Region) -> Scop {
        Scop {
            inductions: vec![Vec::new(); region.loops.len()],
            region,
            places: Vec::new(),
            parameters: Vec::new(),
            arrays: Vec::new(),
            preconditions: Vec::new(),
            invariants: Vec::new(),
            starts: Vec::new(),
            statements: Vec::new(),
            chains: Vec::new(),
        }
    }

    pub fn add_array(&mut self, array: Array) -> ArrayId {
        self.arrays.push(array);
        self.chains.push(Chain::default());
        self.arrays.len() - 1
    }

    /// Adds a statement after all others.
    pub fn push(&mut self, statement: Statement) {
        self.statements.push(None);
        self.replace(self.statements.len() - 1, Some(statement));
    }

    /// Changes or removes a statement.
    pub fn replace(&mut self, id: StatementId, statement: Option<Statement>) {
        for access in self.statements[id].iter().flat_map(Statement::accesses) {
            let chain = &mut self.chains[access.element.array];
            chain.readers.retain(|&other| other != id);
            chain.writers.retain(|&other| other != id);
        }
        if let Some(statement) = &statement {
            let link = |list: &mut Vec<StatementId>| {
                if let Err(position) = list.binary_search(&id) {
                    list.insert(position, id);
                }
            };
            statement.reads.iter().for_each(|read| link(&mut self.chains[read.element.array].readers));
            link(&mut self.chains[statement.write.element.array].writers);
        }
        self.statements[id] = statement;
    }

    pub fn statement(&self, id: StatementId) -> &Statement {
        self.statements[id].as_ref().expect("chains and pieces name no removed statement")
    }

    pub fn statements(&self) -> impl DoubleEndedIterator<Item = (StatementId, &Statement)> {
        self.statements.iter().enumerate().filter_map(|(id, statement)| Some((id, statement.as_ref()?)))
    }

    pub fn statement_ids(&self) -> Vec<StatementId> {
        self.statements().map(|entry| entry.0).collect()
    }

    pub fn chain(&self, array: ArrayId) -> &Chain {
        &self.chains[array]
    }

    /// The writers and the readers of an array. A statement that is both comes twice.
    pub fn accessors(&self, array: ArrayId) -> impl Iterator<Item = StatementId> + '_ {
        self.chains[array].writers.iter().chain(&self.chains[array].readers).copied()
    }

    pub fn place_of(&self, id: StatementId) -> &Place {
        &self.places[self.statement(id).place]
    }

    /// The loops around all of some statements.
    pub fn common_loops(&self, statements: impl IntoIterator<Item = StatementId>) -> &[LoopId] {
        let all = statements.into_iter().map(|id| &self.place_of(id).loops[..]);
        all.reduce(|common, loops| &common[..common.iter().zip(loops).take_while(|(a, b)| a == b).count()])
            .unwrap_or_default()
    }

    /// The greatest absolute value of a parameter.
    pub fn magnitude(&self, var: Var) -> f64 {
        let parameter = crate::vars::as_parameter(var).map(|index| &self.parameters[index]);
        parameter.map_or(f64::INFINITY, |parameter| parameter.greatest as f64 + 1.0)
    }

    /// Whether the chains are those that the statements imply.
    pub fn has_exact_chains(&self) -> bool {
        self.chains.iter().enumerate().all(|(array, chain)| {
            let those = |accesses: &dyn Fn(&Statement) -> bool| {
                self.statements().filter(|entry| accesses(entry.1)).map(|entry| entry.0).collect::<Vec<_>>()
            };
            chain.writers == those(&|statement| statement.write.element.array == array)
                && chain.readers == those(&|statement| statement.reads.iter().any(|read| read.element.array == array))
        })
    }
}
