//! Cuts a region into statements.
//!
//! Stores, calls with side effects and values that outlive the region are the roots. Each takes in what it alone
//! needs from its own block. Any other operand is read from a scalar, whose writers then become roots in turn.

use limpid_analysis::is_speculatable;
use limpid_ir::*;
use rustc_hash::FxHashMap;

use super::Builder;
use crate::obstacle::{Reason, Result};
use crate::region::{has_side_effect, is_block_operation, writes_memory};
use crate::scop::{Access, Node, *};

const MAX_STATEMENTS: usize = 160;
/// This also bounds every recursion over an expression.
pub const MAX_NODES: usize = 400;
const MAX_DEPTH: u32 = 100;

/// What a scalar holds. `Saved` is the old value of a phi, on an edge that also writes the phi.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scalar {
    Value(Inst),
    Phi(Inst),
    Saved(Inst, Edge),
}

/// Where a statement sits.
#[derive(Clone, Copy)]
struct Site {
    place: PlaceId,
    position: usize,
    block: Option<Block>,
    edge: Option<Edge>,
}

/// A statement under construction.
struct Draft {
    site: Site,
    nodes: Vec<Node>,
    reads: Vec<Access>,
    known: FxHashMap<Value, NodeId>,
}

impl Draft {
    fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn read(&mut self, access: Access) -> NodeId {
        self.reads.push(access);
        self.add(Node::Read(self.reads.len() - 1))
    }
}

struct Cutter<'b, 'a> {
    builder: &'b mut Builder<'a>,
    editor: &'a Editor<'a>,
    elements: FxHashMap<(Inst, bool), (Element, i64)>,
    /// The position of each instruction in its block, and how many stores come before it there.
    positions: FxHashMap<Inst, (usize, usize)>,
    scalars: FxHashMap<Scalar, ArrayId>,
    pending: Vec<Scalar>,
    done: Vec<(Site, Statement)>,
}

impl<'a> Builder<'a> {
    pub(super) fn add_statements(&mut self, elements: FxHashMap<(Inst, bool), (Element, i64)>) -> Result<()> {
        let (editor, mut positions) = (self.editor, FxHashMap::default());
        for block in self.scop.region.blocks() {
            let mut stores = 0;
            for (position, inst) in editor.insts(block).enumerate() {
                positions.insert(inst, (position + 1, stores));
                stores += usize::from(writes_memory(editor, inst));
            }
        }
        let insts: Vec<Inst> = self.scop.region.insts(editor).collect();
        let (scalars, pending, done) = Default::default();
        let mut cutter = Cutter { builder: self, editor, elements, positions, scalars, pending, done };
        insts.into_iter().try_for_each(|inst| cutter.add_roots(inst))?;
        while let Some(scalar) = cutter.pending.pop() {
            cutter.add_writers(scalar)?;
        }
        let mut done = cutter.done;
        done.sort_by_key(|(site, _)| (site.place, site.position));
        done.into_iter().for_each(|(_, statement)| self.scop.push(statement));
        Ok(())
    }
}

impl Cutter<'_, '_> {
    fn site_of(&self, inst: Inst) -> Result<Site> {
        let block = self.editor.block_of(inst).ok_or(Reason::Shape)?;
        Ok(Site {
            place: self.builder.inst_places[&inst],
            position: self.positions[&inst].0,
            block: Some(block),
            edge: None,
        })
    }

    fn site_on(&self, edge: Edge, position: usize) -> Option<Site> {
        Some(Site { place: *self.builder.edge_places.get(&edge)?, position, block: None, edge: Some(edge) })
    }

    fn scalar_access(&self, array: ArrayId, inst: Inst) -> Access {
        let element = Element { array, subscripts: Some(Vec::new()), width: 1 };
        Access { element, ty: self.editor.ty(inst), origin: None, address: None }
    }

    fn scalar(&mut self, scalar: Scalar) -> Access {
        let (inst, kind) = match scalar {
            Scalar::Value(inst) | Scalar::Saved(inst, _) => (inst, ArrayKind::Value(inst)),
            Scalar::Phi(inst) => (inst, ArrayKind::Phi(inst)),
        };
        let array = *self.scalars.entry(scalar).or_insert_with(|| {
            self.pending.push(scalar);
            self.builder.scop.add_array(Array::new(kind))
        });
        self.scalar_access(array, inst)
    }

    fn add_roots(&mut self, inst: Inst) -> Result<()> {
        let editor = self.editor;
        if let Op::Store(_) = editor.op(inst) {
            return self.add(self.site_of(inst)?, false, |cutter, draft| {
                Ok((cutter.operand(draft, editor.operand(inst, 0), 0)?, cutter.memory_access(draft, inst, true, 0)?))
            });
        }
        if is_block_operation(editor, inst) {
            return self.add(self.site_of(inst)?, false, |cutter, draft| {
                let write = cutter.memory_access(draft, inst, true, 0)?;
                let word = match editor.cx.as_unsigned(editor.operand(inst, 2)) {
                    Some(byte) => draft.add(Node::Fixed(editor.cx.int(write.ty, byte * (u128::MAX / 0xff)))),
                    None => {
                        let source = cutter.memory_access(draft, inst, false, 0)?;
                        draft.read(source)
                    }
                };
                Ok((word, write))
            });
        }
        if editor.op(inst) == Op::Phi && editor.is_unused(inst) && self.builder.scop.region.entry.is_some() {
            self.scalar(Scalar::Phi(inst));
        }
        if has_side_effect(editor, inst) {
            self.scalar(Scalar::Value(inst));
        }
        if !self.builder.escapes(inst)? {
            return Ok(());
        }
        let at_end = Site { position: usize::MAX, ..self.site_of(inst)? };
        let site = self.builder.scop.region.exit.and_then(|exit| self.site_on(exit, 1)).unwrap_or(at_end);
        let array = self.builder.scop.add_array(Array::new(ArrayKind::ExitPhi(inst)));
        self.add(site, false, |cutter, draft| {
            Ok((cutter.operand(draft, inst.into(), 0)?, cutter.scalar_access(array, inst)))
        })
    }

    fn add_writers(&mut self, scalar: Scalar) -> Result<()> {
        let (editor, write) = (self.editor, self.scalar(scalar));
        match scalar {
            Scalar::Value(inst) => self.add(self.site_of(inst)?, has_side_effect(editor, inst), |cutter, draft| {
                Ok((cutter.computation(draft, inst, 0)?, write))
            }),
            Scalar::Saved(phi, edge) => {
                self.add(self.site_on(edge, 0).ok_or(Reason::Shape)?, false, |cutter, draft| {
                    Ok((draft.read(cutter.scalar(Scalar::Phi(phi))), write))
                })
            }
            Scalar::Phi(phi) => {
                let block = editor.block_of(phi).ok_or(Reason::Shape)?;
                for (position, &value) in editor.operands(phi).iter().enumerate() {
                    let Some(site) = self.site_on(editor.incoming_edge(block, position), self.positions[&phi].0) else {
                        continue;
                    };
                    self.add(site, false, |cutter, draft| Ok((cutter.operand(draft, value, 0)?, write.clone())))?;
                }
                Ok(())
            }
        }
    }

    fn add(
        &mut self,
        site: Site,
        has_effect: bool,
        compute: impl FnOnce(&mut Self, &mut Draft) -> Result<(NodeId, Access)>,
    ) -> Result<()> {
        let place = &self.builder.scop.places[site.place];
        if place.domain.parts().is_empty() {
            return Ok(());
        }
        let (mut draft, mut guards) =
            (Draft { site, nodes: Vec::new(), reads: Vec::new(), known: FxHashMap::default() }, Vec::new());
        for (condition, wanted) in place.guards.clone() {
            guards.push((self.operand(&mut draft, condition, 0)?, wanted));
        }
        let (result, write) = compute(self, &mut draft)?;
        let Draft { nodes, reads, .. } = draft;
        self.done.push((site, Statement { place: site.place, nodes, guards, result, reads, write, has_effect }));
        if self.done.len() > MAX_STATEMENTS { Err(Reason::TooLarge.into()) } else { Ok(()) }
    }

    fn memory_access(&mut self, draft: &mut Draft, inst: Inst, is_write: bool, depth: u32) -> Result<Access> {
        let (operands, (element, size)) = (self.editor.operands(inst), self.elements[&(inst, is_write)].clone());
        let ty = match operands {
            [_] => self.editor.ty(inst),
            [value, _] => self.editor.value_type(*value),
            _ => Type::int(8 * size as u32),
        };
        let address =
            element.subscripts.is_none().then(|| self.operand(draft, operands[operands.len() - 1], depth + 1));
        Ok(Access { element, ty, origin: Some(inst), address: address.transpose()? })
    }

    fn operand(&mut self, draft: &mut Draft, value: Value, depth: u32) -> Result<NodeId> {
        if let Some(&node) = draft.known.get(&value) {
            return Ok(node);
        }
        if draft.nodes.len() > MAX_NODES || depth > MAX_DEPTH {
            return Err(Reason::TooLarge.into());
        }
        let (editor, site) = (self.editor, draft.site);
        let node = match self.builder.scop.region.definition(editor, value) {
            None => draft.add(Node::Fixed(value)),
            Some(inst) if self.is_recomputable(inst, site.place, 0) || self.can_take_in(inst, site) => {
                self.computation(draft, inst, depth)?
            }
            Some(inst) => {
                let is_own_phi = |edge: &Edge| {
                    editor.op(inst) == Op::Phi
                        && editor.block_of(inst) == Some(editor.edge_target(*edge))
                        && self.induction(inst).is_none()
                };
                let scalar = site.edge.filter(is_own_phi).map_or(Scalar::Value(inst), |edge| Scalar::Saved(inst, edge));
                draft.read(self.scalar(scalar))
            }
        };
        draft.known.insert(value, node);
        Ok(node)
    }

    fn induction(&self, wanted: Inst) -> Option<&Node> {
        self.builder
            .scop
            .inductions
            .iter()
            .flatten()
            .find(|node| matches!(node, Node::Induction { phi, .. } if *phi == wanted))
    }

    /// Whether `inst` is cheap arithmetic on fixed values and on the counters around `place`.
    fn is_recomputable(&self, inst: Inst, place: PlaceId, depth: u32) -> bool {
        const MAX_CHAIN: u32 = 6;
        let (editor, scop) = (self.editor, &self.builder.scop);
        if let Some(Node::Induction { value, .. }) = self.induction(inst) {
            return self.builder.is_in_scope(value, &scop.places[place].loops);
        }
        let operands = editor.operands(inst).iter().filter_map(|&operand| scop.region.definition(editor, operand));
        depth < MAX_CHAIN
            && is_speculatable(editor.cx, editor, inst)
            && editor.op(inst) != Op::Freeze
            && operands.into_iter().all(|operand| self.is_recomputable(operand, place, depth + 1))
    }

    /// Whether the statement at `site` may compute `inst` itself.
    fn can_take_in(&self, inst: Inst, site: Site) -> bool {
        let editor = self.editor;
        let Some(block) = site.block.filter(|_| self.builder.inst_places[&inst] == site.place) else { return false };
        match editor.op(inst) {
            Op::Phi => true,
            Op::Load(_) => {
                let user = editor.insts(block).nth(site.position - 1).unwrap_or(editor.terminator(block));
                self.positions[&inst].1 == self.positions[&user].1
            }
            _ => editor.has_one_use(inst) && !has_side_effect(editor, inst),
        }
    }

    fn computation(&mut self, draft: &mut Draft, inst: Inst, depth: u32) -> Result<NodeId> {
        let editor = self.editor;
        Ok(match editor.op(inst) {
            Op::Phi => match self.induction(inst).cloned() {
                Some(node) => draft.add(node),
                None => draft.read(self.scalar(Scalar::Phi(inst))),
            },
            Op::Load(_) => {
                let access = self.memory_access(draft, inst, false, depth)?;
                draft.read(access)
            }
            _ => {
                let operands = editor.operands(inst).iter().map(|&operand| self.operand(draft, operand, depth + 1));
                let operands = operands.collect::<Result<_>>()?;
                draft.add(Node::Operation(inst, operands))
            }
        })
    }
}

impl Builder<'_> {
    /// Whether code after the region's exit uses `inst`.
    fn escapes(&self, inst: Inst) -> Result<bool> {
        let mut escapes = false;
        for at in self.editor.uses(inst) {
            escapes |= self.scop.region.is_used_after(self.source, at).ok_or(Reason::Shape.at(at.user))?;
        }
        Ok(escapes)
    }
}
