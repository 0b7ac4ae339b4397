//! Register tiling and packing, for any statement that updates `C[i][j]` over `k` from values of `i` and values of `j`.
//!
//! Each largest subexpression that does not vary with both `i` and `j` is computed once into a buffer, in the order
//! in which the innermost loop wants it. That loop keeps a tile of `C` in vector registers. Every element still
//! sees the same operations in the same order, so floating-point results keep their bits. A tile that sticks out of
//! the domain is computed whole on repeated operands, and only its real elements are written back.

use limpid_analysis::is_speculatable;
use limpid_ir::{Op, Type};
use limpid_presburger::{Affine, Constraint, Kind, System, Var};

use super::group::{Group, Piece};
use super::scan::within_block;
use super::traits::{Motion, has_vector_form};
use super::tree::{Instance, Lanes, Loop, Tree};
use super::{Change, Plan, Scheduler};
use crate::forward::needed_nodes;
use crate::obstacle::Result;
use crate::quantity::{Quantity, Side};
use crate::scop::{Access, Array, ArrayId, ArrayKind, Element, Node, NodeId, Statement};
use crate::vars::{self, primed};

/// The most bytes of packed column operands. They should stay in the second-level cache, and are on the stack.
const PANEL_BYTES: i64 = 128 << 10;
const MAX_DEPTH: i64 = 144;
/// The steps of `k` in one block of a factorization. Work near the diagonal grows with it, traffic in `C` shrinks.
const COUPLED_DEPTH: i64 = 32;
/// The side of a block of accumulators that have no array of their own.
const EXPANDED_SIDE: i64 = 96;

const ROW: u8 = 1;
const COLUMN: u8 = 2;
const DEPTH: u8 = 4;
const MIXED: u8 = ROW | COLUMN;

/// The roles of a piece's iterators.
#[derive(Clone, Copy)]
struct Axes {
    row: Var,
    column: Var,
    depth: Var,
}

impl Axes {
    /// With no more than these, packing costs as much as the product.
    fn lengths(self) -> [(Var, i64); 3] {
        [(self.row, 3), (self.column, 3), (self.depth, 3)]
    }
}

/// A subexpression that is computed into a buffer.
struct Operand {
    node: NodeId,
    is_column: bool,
    packed: Access,
}

impl Scheduler<'_> {
    /// Which of the axes each node varies with.
    fn variation(&self, piece: &Piece, axes: Axes) -> Vec<u8> {
        let statement = self.scop.statement(piece.statement);
        let bits = |mentions: &dyn Fn(Var) -> bool| {
            let roles = [(axes.row, ROW), (axes.column, COLUMN), (axes.depth, DEPTH)];
            roles.into_iter().filter(|role| mentions(role.0)).fold(0, |all, role| all | role.1)
        };
        let mut variation: Vec<u8> = Vec::new();
        for node in &statement.nodes {
            variation.push(match node {
                Node::Read(read) => bits(&|var| piece.elements[*read].mentions(var)),
                Node::Fixed(_) => 0,
                Node::Induction { value, .. } => bits(&|var| {
                    piece.iterators.iter().any(|(own, now)| now.mentions(var) && value.vars().any(|used| used == *own))
                }),
                Node::Operation(_, operands) => operands.iter().fold(0, |all, &operand| all | variation[operand]),
            });
        }
        variation
    }

    fn find_axes(&self, piece: &Piece) -> Option<Axes> {
        let (statement, target) = (self.scop.statement(piece.statement), piece.written());
        let depth = *piece.free.iter().rfind(|&&var| piece.accumulates_over(var))?;
        // A window that slides is short, and its operands are better used where they lie.
        let slides = |subscript: &Affine| {
            subscript.mentions(depth) && subscript.vars().any(|var| var != depth && piece.free.contains(&var))
        };
        let width = self.vector_width([statement]);
        if width < 2
            || statement.has_effect
            || !piece.is_longer_than(depth, 7)
            || piece.elements.iter().flat_map(Element::subscripts).any(slides)
        {
            return None;
        }
        let mut outputs: Vec<Var> = piece.free.iter().rev().copied().filter(|&var| target.mentions(var)).collect();
        outputs.sort_by_key(|&var| target.motion(var) != Motion::Adjacent(1));
        let columns = outputs.iter().filter(|&&column| piece.is_longer_than(column, 2 * width - 1));
        let mut pairs = columns.flat_map(|&column| outputs.iter().map(move |&row| Axes { row, column, depth }));
        pairs.find(|&axes| {
            let is_fit = |(node, variation): (&Node, u8)| match node {
                _ if variation & MIXED != MIXED => true,
                Node::Read(read) => piece.elements[*read] == *target && statement.reads[*read].ty == statement.write.ty,
                Node::Operation(inst, _) => {
                    has_vector_form(self.editor.op(*inst)) && is_speculatable(self.editor.cx, self.editor, *inst)
                }
                _ => false,
            };
            let is_operand = |var| piece.reads().iter().any(|read| read.mentions(var) && read.mentions(depth));
            axes.row != axes.column
                && piece.is_longer_than(axes.row, 3)
                && is_operand(axes.row)
                && is_operand(axes.column)
                && statement.nodes.iter().zip(self.variation(piece, axes)).all(is_fit)
        })
    }

    /// Brings the main piece of a component into a form that can be register-tiled, if it is a contraction.
    pub(super) fn contract(&mut self, group: &Group) -> Plan {
        let main = group.main();
        let piece = &group.pieces[main];
        let Some(axes @ Axes { row, column, depth }) = self.find_axes(piece) else { return Ok(None) };
        let couples = |bound: &Constraint, var: Var| {
            bound.expr.mentions(var) && bound.expr.vars().any(|other| other != var && vars::is_iterator(other))
        };
        if let Some(&batch) = piece.free.iter().find(|var| ![row, column, depth].contains(var)) {
            let Some(order) = self.legal_row(group, batch)? else { return Ok(None) };
            return self.fix(group, &order, |this, body| this.improve(&body));
        }
        if self.scop.arrays[piece.written().array].is_scalar() {
            return self.expand_accumulator(group, axes);
        }
        if !piece.domain.constraints().iter().any(|bound| couples(bound, depth)) {
            let is_alone = group.pieces.len() == 1 && self.is_pure(group, axes)?;
            return if is_alone { self.register_tile(group, axes) } else { Ok(None) };
        }
        if !piece.is_longer_than(depth, 2 * COUPLED_DEPTH) {
            return Ok(None);
        }
        // In a factorization the range of `k` depends on `i` and `j`. Most of their values have all of a block.
        let Some(order) = self.legal_row(group, depth)? else { return Ok(None) };
        let plan = self.tile(group, &order, COUPLED_DEPTH, |this, block, start| {
            let is_contraction: Vec<bool> = block.pieces.iter().map(|piece| this.find_axes(piece).is_some()).collect();
            let relevant = |index: usize, var, bound: &Constraint| is_contraction[index].then(|| couples(bound, var));
            let Some((mut split, are_whole)) = (match block.pieces.len() == order.len() {
                true => this.split_whole(&block, &order, (start, COUPLED_DEPTH), relevant)?,
                false => None,
            }) else {
                return Ok(None);
            };
            for (piece, _) in split.pieces.iter_mut().zip(are_whole).filter(|entry| entry.1) {
                piece.domain = piece.domain.simplified(&System::default(), this.budget)?;
            }
            let before = this.changes.len();
            let plan = this.improve(&split)?;
            Ok(plan.filter(|_| {
                this.changes[before..].iter().any(|change| matches!(change.1, Change::RegisterTiled { .. }))
            }))
        })?;
        self.noted_if_long(plan, group, Change::Blocked { size: COUPLED_DEPTH }, &[(depth, COUPLED_DEPTH / 2)])
    }

    fn expand_accumulator(&mut self, group: &Group, axes: Axes) -> Plan {
        let (Some(rows), Some(columns)) = (self.parallel_row(group, axes.row)?, self.parallel_row(group, axes.column)?)
        else {
            return Ok(None);
        };
        let plan = self.tile(group, &rows, EXPANDED_SIDE, |this, band, top| {
            this.tile(&band, &columns[..band.pieces.len()].to_vec(), EXPANDED_SIDE, |this, mut block, left| {
                this.expand(&mut block, &[(axes.row, top, EXPANDED_SIDE), (axes.column, left, EXPANDED_SIDE)]);
                let is_tied = this.scop.arrays[block.pieces.get(block.main()).map_or(0, |piece| piece.written().array)]
                    .is_scalar();
                if is_tied { Ok(None) } else { this.improve(&block) }
            })
        })?;
        self.noted_if_long(plan, group, Change::Expanded, &axes.lengths())
    }

    /// Whether the only dependences are those of each element of the target on itself.
    fn is_pure(&self, group: &Group, axes: Axes) -> Result<bool> {
        let piece = &group.pieces[0];
        let pairs = [piece.domain.intersection(&piece.domain.renamed(primed)).intersection(&group.context)];
        let target = piece.written().map(|subscript| subscript.renamed(primed));
        for read in piece.reads().iter().filter(|&read| read != piece.written()) {
            if read.may_overlap(&target, &pairs, self.budget)? {
                return Ok(false);
            }
        }
        // With these, every value between the bounds of an axis has an instance, and so its operands can be read.
        let is_simple = |bound: &Constraint| {
            bound.kind == Kind::NonNegative
                && bound.expr.terms().iter().all(|term| term.1.is_unit() || !vars::is_iterator(term.0))
        };
        Ok(piece.domain.constraints().iter().all(is_simple)
            && self.parallel_row(group, axes.row)?.is_some()
            && self.parallel_row(group, axes.column)?.is_some())
    }

    /// Contractions never run at the same time, so they share their buffers.
    fn packing_buffer(&mut self, ty: Type, length: i64, taken: &[Operand]) -> ArrayId {
        let fits = |array: &&ArrayId| {
            self.scop.arrays[**array].kind == ArrayKind::Buffer(ty, length as u64)
                && taken.iter().all(|operand| operand.packed.element.array != **array)
        };
        self.packing_buffers.iter().find(fits).copied().unwrap_or_else(|| {
            let array = self.add_buffer(ty, length);
            self.packing_buffers.push(array);
            array
        })
    }

    fn register_tile(&mut self, group: &Group, axes: Axes) -> Plan {
        let piece = &group.pieces[0];
        let mut statement = self.scop.statement(piece.statement).clone();
        statement.accesses_mut().zip(&piece.elements).for_each(|(access, element)| access.element = element.clone());
        let variation = self.variation(piece, axes);
        let is_mixed = |node: NodeId| variation[node] & MIXED == MIXED;
        let mixed: Vec<NodeId> = (0..variation.len()).filter(|&node| is_mixed(node)).collect();
        let is_packed = |node: &NodeId| {
            !is_mixed(*node)
                && variation[*node] != 0
                && mixed.iter().any(|&user| statement.operands(user).contains(node))
        };
        let packed: Vec<NodeId> = (0..variation.len()).filter(is_packed).collect();
        let column_count = packed.iter().filter(|&&node| variation[node] & COLUMN != 0).count() as i64;

        let (width, registers) = (self.vector_width([&statement]), i64::from(self.machine.vector_registers));
        let vectors = if registers > 16 { 3 } else { 2 };
        let is_one_operation = mixed.len() == 2 && self.machine.has_fma;
        // An operation that the machine lacks is made of several, with registers for their results.
        let (editor, cx) = (self.editor, self.editor.cx);
        let is_emulated = |&node: &NodeId| {
            let Node::Operation(inst, _) = statement.nodes[node] else { return false };
            let vector = cx.vector_type(editor.ty(inst), width as u32);
            editor.op(inst) == Op::Mul && !self.machine.supports(cx, Op::Mul, vector, vector)
        };
        let temporaries = if mixed.iter().any(is_emulated) { 2 * vectors + 3 } else { i64::from(!is_one_operation) };
        let spare = registers - column_count * vectors - (packed.len() as i64 - column_count) - temporaries;
        let (rows, columns) =
            ((spare / vectors).clamp(2, 8).min(piece.extent(axes.row).unwrap_or(i64::MAX)), vectors * width);
        let depth = piece.extent(axes.depth).map_or(MAX_DEPTH, |extent| balanced(extent, MAX_DEPTH));
        let column_bytes = column_count.max(1) * depth * i64::from(self.machine.vector_bits) / 8 / width;
        let most_panels = (PANEL_BYTES / (column_bytes * columns)).clamp(1, 64);
        let panels =
            piece.extent(axes.column).map_or(most_panels, |extent| balanced((extent - 1) / columns + 1, most_panels));

        let [row_lane, column_lane] =
            [(rows, 1), (columns, width)].map(|(count, width)| Lanes { var: self.new_var(), count, width });
        let register = self.scop.add_array(Array::new(ArrayKind::Accumulator));
        let lanes = vec![row_lane.var.into(), column_lane.var.into()];
        let accumulator = private(Element { array: register, subscripts: Some(lanes), width: 1 }, statement.write.ty);
        let mut tiler = Tiler {
            statement,
            axes,
            row_lane,
            column_lane,
            accumulator,
            operands: Vec::new(),
            iterators: piece.iterators.clone(),
        };
        let bare = Group { pieces: group.pieces.clone(), dependences: Vec::new(), context: group.context.clone() };
        let plan = self.tile(&bare, &vec![axes.depth.into()], depth, |this, slab, top| {
            let Some(steps) = slab.pieces.first().map(|_| this.span(&slab, &vec![axes.depth.into()])).transpose()?
            else {
                return Ok(None);
            };
            let across = this.span(&slab, &vec![axes.column.into()])?;
            let panel = this.new_var();
            let step = &Affine::from(steps.var) - top;
            for &node in &packed {
                let (is_column, ty) = (variation[node] & COLUMN != 0, tiler.type_of(node, this));
                // The odd distance between panels keeps them in different sets of the cache.
                let (subscript, length) = match is_column {
                    true => {
                        let start = &(&Affine::from(panel) - across.var) * (depth + 1);
                        (&(&start + &(&step * columns)) + column_lane.var, panels * columns * (depth + 1))
                    }
                    false => (&(&step * rows) + row_lane.var, rows * depth),
                };
                let element = Element {
                    array: this.packing_buffer(ty, length, &tiler.operands),
                    subscripts: Some(vec![subscript]),
                    width: 1,
                };
                tiler.operands.push(Operand { node, is_column, packed: private(element, ty) });
            }
            let limits = |value: &Affine| within_block(value, across.var, panels * columns);
            let block = slab.restrict(&vec![axes.column.into()], limits, across.inside(), this.budget)?;
            if block.pieces.is_empty() {
                return Ok(None);
            }
            let frame = Frame { step: steps.var, depths: [steps.lower, steps.upper], left: across.var, panel };
            let mut body = tiler.pack_columns(this, &block, &frame)?;
            let Some(sweep) = tiler.sweep(this, &block, &frame)? else { return Ok(None) };
            body.extend(sweep);
            Ok(Some(across.into_loop(panels * columns, body)))
        })?;
        let plan = plan.map(|mut trees| {
            trees.iter_mut().for_each(Tree::finish);
            trees
        });
        self.noted_if_long(plan, group, Change::RegisterTiled { rows, columns, packed: packed.len() }, &axes.lengths())
    }
}

/// The size of the fewest equal blocks of at most `limit` that cover `total`.
fn balanced(total: i64, limit: i64) -> i64 {
    (total - 1) / ((total - 1) / limit + 1) + 1
}

fn private(element: Element, ty: Type) -> Access {
    Access { element, ty, origin: None, address: None }
}

/// The variables of one block of columns and depths.
struct Frame {
    /// Runs over `depths`.
    step: Var,
    depths: [Quantity; 2],
    /// The first column of the block, and of one of its panels.
    left: Var,
    panel: Var,
}

impl Frame {
    fn each_step(&self, body: Vec<Tree>) -> Tree {
        Loop::new(self.step, self.depths[0].clone(), self.depths[1].clone(), 1, body).into()
    }
}

struct Tiler {
    statement: Statement,
    iterators: Vec<(Var, Affine)>,
    axes: Axes,
    row_lane: Lanes,
    column_lane: Lanes,
    accumulator: Access,
    operands: Vec<Operand>,
}

impl Tiler {
    fn type_of(&self, node: NodeId, scheduler: &Scheduler<'_>) -> Type {
        match self.statement.nodes[node] {
            Node::Read(read) => self.statement.reads[read].ty,
            Node::Fixed(value) => scheduler.editor.value_type(value),
            Node::Induction { phi: inst, .. } | Node::Operation(inst, _) => scheduler.editor.ty(inst),
        }
    }

    /// Runs `statement` with the axes at these values.
    fn run(&self, mut statement: Statement, point: &[(Var, Affine)]) -> Tree {
        let at_point =
            |expr: &Affine| expr.compose(|var| point.iter().find(|entry| entry.0 == var).map(|entry| &entry.1));
        statement.accesses_mut().for_each(|access| access.element = access.element.map(at_point));
        let iterators = self.iterators.iter().map(|(var, value)| (*var, at_point(value))).collect();
        Tree::Run(Box::new(Instance { statement, iterators, domain: System::default(), is_whole: false }))
    }

    fn copy(&self, from: &Access, to: &Access, point: &[(Var, Affine)]) -> Tree {
        let (nodes, reads) = (vec![Node::Read(0)], vec![from.clone()]);
        self.run(Statement { nodes, reads, result: 0, write: to.clone(), ..self.statement.clone() }, point)
    }

    /// Computes the row or column operands for one value of their axis and the current step.
    fn pack(&self, is_column: bool, value: Affine, frame: &Frame) -> Vec<Tree> {
        let point =
            [(if is_column { self.axes.column } else { self.axes.row }, value), (self.axes.depth, frame.step.into())];
        let statement = |operand: &Operand| {
            pruned(Statement { result: operand.node, write: operand.packed.clone(), ..self.statement.clone() })
        };
        self.operands
            .iter()
            .filter(|operand| operand.is_column == is_column)
            .map(|operand| self.run(statement(operand), &point))
            .collect()
    }

    fn pack_columns(&self, scheduler: &mut Scheduler<'_>, block: &Group, frame: &Frame) -> Result<Vec<Tree>> {
        let (span, lanes) = (scheduler.span(block, &vec![self.axes.column.into()])?, self.column_lane);
        let (column, clamped) = (&Affine::from(frame.panel) + lanes.var, scheduler.new_var());
        let clamp = Tree::Let(clamped, Quantity::Least(vec![column.clone().into(), span.upper.clone()]));
        let body = vec![clamp, frame.each_step(self.pack(true, clamped.into(), frame))];
        let mut body =
            vec![Loop::new(lanes.var, Affine::from(0).into(), Affine::from(lanes.count - 1).into(), 1, body).into()];
        let reads = self.statement.reads.iter().filter(|read| !read.element.mentions(self.axes.row));
        if reads.into_iter().all(|read| read.element.motion(self.axes.column) != Motion::Strided) {
            let last = Affine::from(frame.panel) + (lanes.count - 1);
            let upper_bounds = span.bounds.iter().filter(|bound| Side::Upper.is_bounded_by(bound, span.var));
            let conditions =
                upper_bounds.map(|bound| bound.with_expr(bound.expr.substituted(span.var, &last))).collect();
            let then = vec![frame.each_step(vec![Tree::Lanes(lanes, self.pack(true, column, frame))])];
            body = vec![Tree::If { conditions, then, otherwise: body }];
        }
        let each_panel = Loop::new(frame.panel, Affine::from(frame.left).into(), span.upper, lanes.count, body);
        Ok(Tree::guarded(span.guards, vec![each_panel.into()]))
    }

    /// Goes down the block, and for each band of rows across its panels.
    fn sweep(&self, scheduler: &mut Scheduler<'_>, block: &Group, frame: &Frame) -> Plan {
        let (Axes { row, column, .. }, budget) = (self.axes, scheduler.budget);
        let down = scheduler.span(block, &vec![row.into()])?;
        let band = block.restrict(
            &vec![row.into()],
            |value| within_block(value, down.var, self.row_lane.count),
            down.inside(),
            budget,
        )?;
        if band.pieces.is_empty() {
            return Ok(None);
        }
        let (mut body, mut packing) = (Vec::new(), Vec::new());
        for lane in 0..self.row_lane.count {
            let clamped = scheduler.new_var();
            body.push(Tree::Let(
                clamped,
                Quantity::Least(vec![(Affine::from(down.var) + lane).into(), down.upper.clone()]),
            ));
            for mut tree in self.pack(false, clamped.into(), frame) {
                if let Tree::Run(instance) = &mut tree {
                    let packed = &mut instance.statement.write.element;
                    *packed = packed.map(|subscript| subscript.substituted(self.row_lane.var, &lane.into()));
                }
                packing.push(tree);
            }
        }
        body.push(frame.each_step(packing));
        let across = scheduler.span(&band, &vec![column.into()])?;
        let mut context = across.context.clone().with(Constraint::at_most(&frame.left.into(), &frame.panel.into()));
        let upper_bounds = across.bounds.iter().filter(|bound| Side::Upper.is_bounded_by(bound, across.var));
        context.extend(
            upper_bounds.map(|bound| Constraint::non_negative(bound.expr.substituted(across.var, &frame.panel.into()))),
        );
        let tile = band.restrict(
            &vec![column.into()],
            |value| within_block(value, frame.panel, self.column_lane.count),
            context,
            budget,
        )?;
        let Some(update) = self.update(scheduler, tile, down.var, frame)? else { return Ok(None) };
        let each_panel =
            Loop::new(frame.panel, Affine::from(frame.left).into(), across.upper, self.column_lane.count, update);
        body.extend(Tree::guarded(across.guards, vec![each_panel.into()]));
        Ok(Some(down.into_loop(self.row_lane.count, body)))
    }

    /// Loads one tile, runs all steps on it, and stores it.
    fn update(&self, scheduler: &mut Scheduler<'_>, mut tile: Group, top: Var, frame: &Frame) -> Plan {
        let (Axes { row, column, depth }, budget, target) = (self.axes, scheduler.budget, &self.statement.write);
        let Some(piece) = tile.pieces.first_mut() else { return Ok(None) };
        piece.domain = piece.domain.clone().shadow(&|var| var == depth, budget)?.0;
        let is_touched =
            piece.domain.clone().shadow(&vars::is_iterator, budget)?.0.simplified(&tile.context, budget)?;
        tile.context = tile.context.intersection(&is_touched);
        let corners = [(row, top, self.row_lane), (column, frame.panel, self.column_lane)];
        let at_worst = |bound: &Constraint| {
            let worst = |expr: Affine, &(axis, start, lanes): &(Var, Var, Lanes)| {
                expr.substituted(
                    axis,
                    &(Affine::from(start) + if expr.sign_of(axis) > 0 { 0 } else { lanes.count - 1 }),
                )
            };
            bound.with_expr(corners.iter().fold(bound.expr.clone(), worst))
        };
        let is_whole =
            piece.domain.constraints().iter().map(at_worst).collect::<System>().simplified(&tile.context, budget)?;
        let point = corners.map(|(axis, start, lanes)| (axis, &Affine::from(start) + lanes.var));
        let in_lanes = |run: Tree| Tree::Lanes(self.row_lane, vec![Tree::Lanes(self.column_lane, vec![run])]);

        let offset = &(&(&Affine::from(row) - top) * self.column_lane.count) + &(&Affine::from(column) - frame.panel);
        let array = scheduler.add_buffer(target.ty, self.row_lane.count * self.column_lane.count);
        let spare = private(Element { array, subscripts: Some(vec![offset]), width: 1 }, target.ty);
        let is_direct = target.element.motion(column) != Motion::Strided;
        let mut transfer = |is_load: bool| -> Result<Vec<Tree>> {
            let copy = |near: &Access, far: &Access, point: &[(Var, Affine)]| {
                if is_load { self.copy(far, near, point) } else { self.copy(near, far, point) }
            };
            let by_element = scheduler.fix(&tile, &vec![row.into()], |this, line| {
                this.fix(&line, &vec![column.into(); line.pieces.len()], |_, points| {
                    let value = |axis: Var| {
                        points.pieces.iter().flat_map(|piece| &piece.iterators).find(|entry| entry.0 == axis).cloned()
                    };
                    Ok(value(row).zip(value(column)).map(|(row, column)| vec![copy(&spare, target, &[row, column])]))
                })
            })?;
            let mut staged = by_element.unwrap_or_default();
            staged.insert(if is_load { staged.len() } else { 0 }, in_lanes(copy(&self.accumulator, &spare, &point)));
            let then = vec![in_lanes(copy(&self.accumulator, target, &point))];
            Ok(match is_whole.constraints() {
                _ if !is_direct || is_whole.is_contradictory() => staged,
                [] => then,
                conditions => vec![Tree::If { conditions: conditions.to_vec(), then, otherwise: staged }],
            })
        };
        let mut trees = transfer(true)?;
        let mut step = self.statement.clone();
        step.accesses_mut()
            .filter(|access| access.element == target.element)
            .for_each(|access| *access = self.accumulator.clone());
        for operand in &self.operands {
            step.nodes[operand.node] = Node::Read(step.reads.len());
            step.reads.push(operand.packed.clone());
        }
        trees.push(frame.each_step(vec![in_lanes(self.run(pruned(step), &[]))]));
        trees.extend(transfer(false)?);
        Ok(Some(Tree::guarded(is_touched.constraints().to_vec(), trees)))
    }
}

/// `statement` without the reads and operations that its result does not need.
fn pruned(statement: Statement) -> Statement {
    let (mut nodes, mut reads, mut moved) = (Vec::new(), Vec::new(), Vec::new());
    for (node, is_needed) in statement.nodes.iter().zip(needed_nodes(&statement, &[statement.result])) {
        moved.push(nodes.len());
        match node {
            _ if !is_needed => {}
            Node::Read(read) => {
                nodes.push(Node::Read(reads.len()));
                reads.push(statement.reads[*read].clone());
            }
            Node::Operation(inst, operands) => {
                nodes.push(Node::Operation(*inst, operands.iter().map(|&operand| moved[operand]).collect()))
            }
            leaf => nodes.push(leaf.clone()),
        }
    }
    Statement { nodes, reads, result: moved[statement.result], ..statement }
}
